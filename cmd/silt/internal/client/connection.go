package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	connectTimeout = 10 * time.Second
	// stragglerWait is how long the other --brokers get once one has answered.
	stragglerWait = 200 * time.Millisecond
)

// connectionFlags are those of the commands that are Kafka clients.
type connectionFlags struct {
	Brokers []string `short:"b" default:"${broker}" placeholder:"HOST:PORT" help:"Gateways, or any Kafka brokers (${default})."`
	Zone    string   `placeholder:"NAME" help:"Keep to Silt's gateways in this zone."`
	accessFlags
}

// SourceFlags say how to reach the cluster that a mirror copies.
// To silt consume, SILT_FROM is a place in a log, so --from has a second variable for a shell that runs both.
type SourceFlags struct {
	From   []string    `required:"" env:"SILT_MIRROR_FROM,SILT_FROM" placeholder:"HOST:PORT" help:"Brokers of the source, which is any cluster that speaks Kafka's protocol. It is only read."`
	Zone   string      `name:"from-zone" placeholder:"NAME" help:"If the source is a Silt, keep to its gateways in this zone."`
	Access accessFlags `embed:"" prefix:"from-" xorprefix:"from-" set:"dashes=--from-"`
}

// Connect returns the options for a client of the source, once one of its brokers has answered.
func (f SourceFlags) Connect(ctx context.Context) ([]kgo.Opt, error) {
	return endpoint{&f.Access, f.From, f.Zone, "--from", "--from-"}.lasting(ctx)
}

// Brokers returns the source's addresses, with commas between.
func (f SourceFlags) Brokers() string { return strings.Join(endpoint{seeds: f.From}.brokers(), ",") }

// GatewayFlags are the connection's flags, for a command of another package.
type GatewayFlags struct{ connectionFlags }

// Connect returns the options for a client, once one of the brokers has answered.
func (f GatewayFlags) Connect(ctx context.Context) ([]kgo.Opt, error) {
	return f.endpoint().lasting(ctx)
}

// An endpoint is a cluster and the way into it, with the names of the flags that gave them.
type endpoint struct {
	*accessFlags
	seeds       []string
	zone        string
	brokersFlag string
	dashes      string // What the names of the access flags begin with.
}

func (f *connectionFlags) endpoint() endpoint {
	return endpoint{&f.accessFlags, f.Brokers, f.Zone, "--brokers", "--"}
}

func (e endpoint) brokers() []string { return strings.Fields(strings.Join(e.seeds, " ")) }

func (e endpoint) options() ([]kgo.Opt, error) {
	id := "silt"
	if zone := strings.TrimSpace(e.zone); zone != "" {
		id += ",silt_zone=" + zone
	}
	if brokers := e.brokers(); len(brokers) == 0 || strings.Contains(strings.Join(brokers, ""), "/") {
		return nil, fmt.Errorf("%s takes HOST:PORT with no protocol before it; %[2]stls and %[2]suser choose that", e.brokersFlag, e.dashes)
	}
	access, err := e.accessOptions()
	return append(access, kgo.ClientID(id), kgo.MetadataMinAge(100*time.Millisecond)), err
}

// lasting returns the options for a client that runs for long. It keeps every seed, since one that is down now may be needed later.
func (e endpoint) lasting(ctx context.Context) ([]kgo.Opt, error) {
	client, options, err := e.connect(ctx, kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	client.Close()
	return append(options, kgo.SeedBrokers(e.brokers()...), kgo.AlwaysRetryEOF()), nil
}

// connect returns a client that a broker has answered, with the options to make more.
func (e endpoint) connect(ctx context.Context, more ...kgo.Opt) (*kgo.Client, []kgo.Opt, error) {
	options, err := e.options()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	options = append(options, more...)
	seeds := e.brokers()
	if len(seeds) > 1 {
		if seeds, err = e.answering(ctx, options, seeds); err != nil {
			return nil, nil, err
		}
	}
	client, err := e.ping(ctx, options, seeds...)
	return client, append(options, kgo.SeedBrokers(seeds...)), err
}

// answering returns the brokers that answer first, or soon after. A client asks its seeds in turn, so one that hangs would hold up
// the command again and again.
func (e endpoint) answering(ctx context.Context, options []kgo.Opt, brokers []string) (answered []string, err error) {
	type result struct {
		broker string
		err    error
	}
	results := make(chan result, len(brokers))
	for _, broker := range brokers {
		go func() {
			client, err := e.ping(ctx, options, broker)
			if err == nil {
				client.Close()
			}
			results <- result{broker, err}
		}()
	}
	var enough <-chan time.Time
	for range brokers {
		select {
		case <-enough:
			return answered, nil
		case r := <-results:
			if err = r.err; errors.Is(err, kerr.SaslAuthenticationFailed) {
				return nil, err
			} else if err == nil {
				answered, enough = append(answered, r.broker), time.After(stragglerWait)
			}
		}
	}
	if len(answered) == 0 {
		return nil, err
	}
	return answered, nil
}

// ping makes a client and pings a broker at once. Without the ping, a wrong address or login would show only after many retries.
func (e endpoint) ping(ctx context.Context, options []kgo.Opt, seeds ...string) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(slices.Clip(options), kgo.SeedBrokers(seeds...))...)
	if err != nil {
		return nil, err
	}
	if err = client.Ping(ctx); err == nil {
		return client, nil
	}
	client.Close()
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return nil, fmt.Errorf("the login was refused; check %[1]suser, %[1]spassword and %[1]smechanism: %w", e.dashes, err)
	}
	return nil, fmt.Errorf("no broker answers; check %s, and whether they need %[2]stls or %[2]suser: %w", e.brokersFlag, e.dashes, err)
}
