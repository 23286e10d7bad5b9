package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/term"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/acl"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/internal/traffic"
)

const (
	topRefresh     = 2 * time.Second
	defaultTopRows = 20
	// topFrameLines is how many lines of a screen are not rows of topics or clients.
	topFrameLines = 10
	clearScreen   = "\x1b[H\x1b[J"
)

type clusterTopCommand struct {
	Topic     string `placeholder:"NAME" help:"Show only this topic, and its clients."`
	Principal string `placeholder:"NAME" help:"Show only the clients of this user or principal, and their topics."`
	ClientID  string `name:"client-id" placeholder:"ID" help:"Show only the clients with this id, and their topics."`
	Sort      string `default:"bytes" help:"Sort by bytes, in, out, records, requests or errors."`
	Rows      *int   `placeholder:"N" help:"List so many topics and clients, up to 1000. The default is 20, or what fits the terminal."`
	Once      bool   `help:"Print once, as in a pipe, and do not refresh."`
	cli.JSONFlag
}

// Validate is called by kong, before the command connects.
func (c *clusterTopCommand) Validate() error {
	q := c.query(defaultTopRows)
	switch {
	case !q.Order.Known():
		return fmt.Errorf("--sort is bytes, in, out, records, requests or errors, not %q", c.Sort)
	case q.Validate() != nil:
		return fmt.Errorf("--rows is from 1 to %d", traffic.MaxRows)
	}
	return nil
}

func (c *clusterTopCommand) query(rows int) traffic.Query {
	q := traffic.Query{
		Names: traffic.Names{Topic: strings.TrimSpace(c.Topic), Principal: strings.TrimSpace(c.Principal), ClientID: c.ClientID},
		Order: traffic.Order(strings.ToLower(strings.TrimSpace(c.Sort))), Rows: *cmp.Or(c.Rows, &rows),
	}
	if principal, err := acl.Principal(c.Principal); err == nil {
		q.Principal = principal
	}
	return q
}

func (c *clusterTopCommand) Run(ctx context.Context, k *kafka) error {
	source := &trafficSource{client: k.client}
	if !c.JSON && !c.Once && term.IsTerminal(int(os.Stdout.Fd())) {
		return c.watch(ctx, source)
	}
	report, err := source.report(ctx, c.query(defaultTopRows))
	if err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, missingText(report))
	if c.JSON {
		return c.Print(report)
	}
	_, err = fmt.Print(trafficText(report))
	return err
}

// watch draws the screen again and again until ctx ends. Once it has had a report, it outlasts gateways that do not answer.
func (c *clusterTopCommand) watch(ctx context.Context, source *trafficSource) error {
	for answered := false; ; answered = true {
		rows := defaultTopRows
		if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 0 {
			rows = min(max((height-topFrameLines)/2, 1), traffic.MaxRows)
		}
		report, err := source.report(ctx, c.query(rows))
		_, refused := errors.AsType[refusal](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			fmt.Print(clearScreen + trafficText(report) + missingText(report))
		case refused || !answered:
			return err
		default:
			fmt.Println(clearScreen + show.Line(err.Error()) + "\nTrying again.")
		}
		if !pause.For(ctx, topRefresh) {
			return nil
		}
	}
}

var errNoTraffic = errors.New("no broker reports traffic; Apache Kafka and Silt's first release do not")

// A trafficSource gets reports from whichever gateway gives them. Any gateway answers for the whole cluster.
type trafficSource struct {
	client *kgo.Client
	last   []*kgo.Broker // The one that answered last, if any has.
}

func (s *trafficSource) report(ctx context.Context, q traffic.Query) (*traffic.Report, error) {
	query, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	failure := errNoTraffic
	for _, broker := range slices.Concat(s.last, s.client.SeedBrokers(), s.client.DiscoveredBrokers()) {
		report, err := askTraffic(ctx, broker, query)
		if _, refused := errors.AsType[refusal](err); refused {
			return nil, err
		}
		if report != nil {
			s.last = []*kgo.Broker{broker}
			return report, nil
		}
		if err != nil {
			failure = fmt.Errorf("no gateway has reported the traffic: %w", err)
		}
	}
	s.client.ForceMetadataRefresh() // There may be new gateways by the next try.
	return nil, failure
}

// askTraffic returns neither a report nor an error if the broker ignores the query.
func askTraffic(ctx context.Context, broker *kgo.Broker, query []byte) (report *traffic.Report, _ error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeClusterRequest()
	req.UnknownTags.Set(traffic.Tag, query)
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	if code := kerr.ErrorForCode(resp.ErrorCode); errors.Is(code, kerr.RequestTimedOut) {
		return nil, code
	} else if code != nil {
		return nil, refusal{code, orEmpty(resp.ErrorMessage)}
	}
	var answer []byte
	resp.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == traffic.Tag {
			answer = value
		}
	})
	if answer == nil {
		return nil, nil
	}
	if err := json.Unmarshal(answer, &report); err != nil {
		return nil, err
	}
	return report, nil
}
