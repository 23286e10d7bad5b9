//go:build compat

// Package console reads the web console of real gateways in headless Chromium.
package console

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

// waitTimeout bounds a wait. It is there to catch a hang, not to test speed.
const waitTimeout = 2 * time.Minute

var binary string

func TestMain(m *testing.M) { silttest.Main(m, &binary) }

type cluster struct {
	tb       testing.TB
	config   silttest.Config
	gateways []*silttest.Gateway
}

// newCluster starts a gateway with a spool in each of the zones.
func newCluster(tb testing.TB, zones ...string) *cluster {
	c := &cluster{tb: tb, config: silttest.Config{Binary: binary, Postgres: pgtest.Database(tb), Bucket: bucket.Folder(tb.TempDir())}}
	for _, zone := range zones {
		c.start("--zone", zone, "--spool", tb.TempDir())
	}
	for _, g := range c.gateways {
		eventually(tb, "the gateways to know of each other", func() bool {
			var known float64
			must(tb, g.Scrape(tb.Context(), map[string]*float64{"silt_gateways ": &known}))
			return int(known) == len(zones)
		})
	}
	return c
}

func (c *cluster) start(args ...string) *silttest.Gateway {
	config := c.config
	config.Args = append([]string{"--group-initial-delay=0s", "--flush-interval=250ms"}, args...)
	g, err := silttest.StartGateway(c.tb.Context(), config)
	must(c.tb, err)
	c.tb.Cleanup(g.Kill)
	c.gateways = append(c.gateways, g)
	return g
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.gateways[0].Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100 * time.Millisecond),
	}, options...)...)
	must(c.tb, err)
	c.tb.Cleanup(client.Close)
	return client
}

func (c *cluster) createTopic(name string, partitions int32, configs map[string]*string) {
	_, err := kadm.NewClient(c.client()).CreateTopic(c.tb.Context(), partitions, -1, configs, name)
	must(c.tb, err)
}

func (c *cluster) produce(client *kgo.Client, records ...*kgo.Record) {
	c.tb.Helper()
	ctx, cancel := context.WithTimeout(c.tb.Context(), waitTimeout)
	defer cancel()
	must(c.tb, client.ProduceSync(ctx, records...).FirstErr())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, wanted)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.4000s", part, text)
		}
	}
}

func eventually(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(waitTimeout); !happened(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
