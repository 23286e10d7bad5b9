package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/health"
	"github.com/silt/silt/internal/show"
)

// answerTimeout is how long a gateway gets to report its health or the traffic. It must be more than a gateway waits for Postgres.
const answerTimeout = 5 * time.Second

// ClusterCommand is silt cluster.
type ClusterCommand struct {
	Status clusterStatusCommand `cmd:"" default:"withargs" help:"Show the gateways, with their zones, versions and health. Exits 1 if there is a problem."`
	Top    clusterTopCommand    `cmd:"" help:"Show the busiest topics and clients. On a terminal it refreshes until Ctrl-C."`

	clientFlags
}

type clusterStatusCommand struct{ cli.JSONFlag }

type clusterStatus struct {
	Cluster  string          `json:"cluster"`
	Gateways []gatewayStatus `json:"gateways"`
	Problems []string        `json:"problems"`

	database *health.Database // As the first gateway that could read it saw it.
}

type gatewayStatus struct {
	Node    int32   `json:"node"`
	Zone    *string `json:"zone"`
	Address string  `json:"address"`
	State   string  `json:"state"`

	// Report is nil if the gateway did not answer, or is a Kafka broker or of a release that gives no report.
	*health.Report

	err error
}

func (c *clusterStatusCommand) Run(ctx context.Context, k *kafka) error {
	// The seeds have just answered. Any other gateway may be the one that hangs.
	req := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	cluster, err := req.RequestWith(ctx, k.client.SeedBrokers()[0])
	if err != nil {
		return fmt.Errorf("list the gateways: %w", err)
	}
	status := clusterStatus{Cluster: orEmpty(cluster.ClusterID), Gateways: k.askGateways(ctx, cluster.Brokers), Problems: []string{}}
	for _, g := range status.Gateways {
		if Denied(g.err) {
			return fmt.Errorf("ask gateway %d: %w", g.Node, g.err)
		}
	}
	status.judge()
	if err := c.Print(status, status.gatewayTable(), status.summaryTable()); err != nil || len(status.Problems) == 0 {
		return err
	}
	text := "the cluster has " + cli.Count(int64(len(status.Problems)), "problem") + ":"
	for _, problem := range status.Problems {
		text += "\n  " + problem
	}
	return errors.New(text)
}

// askGateways asks each gateway at its advertised address, which also shows whether clients can reach it. It sorts them by zone.
func (k *kafka) askGateways(ctx context.Context, brokers []kmsg.MetadataResponseBroker) []gatewayStatus {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	gateways := make([]gatewayStatus, len(brokers))
	var calls sync.WaitGroup
	for i, b := range brokers {
		g := &gateways[i]
		g.Node, g.Zone, g.Address = b.NodeID, b.Rack, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		calls.Go(func() { g.Report, g.err = k.askHealth(ctx, b.NodeID) })
	}
	calls.Wait()
	slices.SortFunc(gateways, func(a, b gatewayStatus) int {
		return cmp.Or(cmp.Compare(orEmpty(a.Zone), orEmpty(b.Zone)), cmp.Compare(a.Node, b.Node))
	})
	return gateways
}

func orEmpty(text *string) string { return *cmp.Or(text, new(string)) }

func (k *kafka) askHealth(ctx context.Context, node int32) (report *health.Report, _ error) {
	req := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(node)), ConfigNames: []string{health.ConfigName},
	}}}
	resp, err := req.RequestWith(ctx, k.client.Broker(int(node)))
	if err != nil {
		return nil, err
	}
	for _, resource := range resp.Resources {
		if err := refused(resource.ErrorCode, resource.ErrorMessage); err != nil {
			return nil, err
		}
		for _, config := range resource.Configs {
			if err := json.Unmarshal([]byte(orEmpty(config.Value)), &report); err != nil {
				return nil, err
			}
		}
	}
	return report, nil
}

// judge gives each gateway its state, and collects the problems.
func (s *clusterStatus) judge() {
	for i := range s.Gateways {
		g := &s.Gateways[i]
		var problems []string
		g.State, problems = g.judge()
		for _, problem := range problems {
			s.Problems = append(s.Problems, fmt.Sprintf("Gateway %d %s.", g.Node, problem))
		}
		if g.Report != nil {
			s.database = cmp.Or(s.database, g.Database)
		}
	}
	if s.database != nil {
		s.Problems = append(s.Problems, s.database.Problems()...)
	}
}

func (g gatewayStatus) judge() (state string, problems []string) {
	switch {
	case g.err != nil:
		return "unreachable", []string{fmt.Sprintf("does not answer at %s: %v", g.Address, g.err)}
	case g.Report == nil:
		return "up", nil
	case len(g.Problems()) > 0:
		return "unhealthy", g.Problems()
	case g.Draining:
		return "draining", nil
	}
	return "healthy", nil
}

func (s *clusterStatus) gatewayTable() *show.Table {
	table := show.NewTable("GATEWAY", "ZONE", "ADDRESS", "VERSION", "UPTIME", "LOAD", "CONNECTIONS", "SPOOL", "STATE")
	for _, g := range s.Gateways {
		if g.Report == nil {
			table.Row(g.Node, g.Zone, g.Address, "-", "-", "-", "-", "-", g.State)
			continue
		}
		spool := "-"
		if g.SpoolMaxBytes > 0 {
			spool = roughSize(g.SpoolBytes)
		}
		table.Row(g.Node, g.Zone, g.Address, g.Version, roughAge(time.Duration(g.UptimeSeconds)*time.Second),
			fmt.Sprintf("%.0f%%", 100*g.Load), g.Connections, spool, g.State)
	}
	return table
}

func (s *clusterStatus) summaryTable() *show.Table {
	zones := map[string]bool{}
	for _, g := range s.Gateways {
		if g.Zone != nil {
			zones[*g.Zone] = true
		}
	}
	compactors, archive := "-", "-"
	if s.database != nil {
		compactors = strconv.Itoa(s.database.Compactors)
		if age := s.database.ArchiveAgeSeconds; age != nil {
			archive = roughAge(time.Duration(*age) * time.Second)
		}
	}
	table := show.NewTable("CLUSTER", "GATEWAYS", "ZONES", "COMPACTORS", "ARCHIVE-AGE", "PROBLEMS")
	table.Row(s.Cluster, len(s.Gateways), len(zones), compactors, archive, len(s.Problems))
	return table
}

// roughSize writes a size as one word.
func roughSize(bytes int64) string {
	return strings.ReplaceAll(humanize.IBytes(uint64(bytes)), " ", "")
}

// roughAge writes a time in whole seconds, and from two days on in whole days.
func roughAge(age time.Duration) string {
	const day = 24 * time.Hour
	if age >= 2*day {
		return fmt.Sprintf("%dd", age/day)
	}
	return age.Truncate(time.Second).String()
}
