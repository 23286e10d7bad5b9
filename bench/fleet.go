package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// nodes is the size of a fleet of gateways, and of a replicated Kafka.
const nodes = 3

// A fleetConfig says where a fleet's records are when it acknowledges them, and where they end up.
type fleetConfig struct {
	spools     bool // Without them, every write takes the object lane.
	slowBucket bool // MinIO behind the model of S3's delays, in place of a folder.
}

// A fleet is several gateways that PUT as often as they would on S3.
type fleet struct {
	*backend
	fleetConfig
	spoolsDir string
	gateways  []*silttest.Gateway
	slow      *s3test.Slow // Nil on a folder.
	stopMinIO func()
}

func (c fleetConfig) start(ctx context.Context, dir string) (system, error) {
	b, err := startBackend(ctx, dir)
	if err != nil {
		return nil, err
	}
	f := &fleet{backend: b, fleetConfig: c, spoolsDir: filepath.Join(dir, "spools")}
	f.cfg.Args = append(f.cfg.Args, "--flush-interval", "250ms")
	if c.slowBucket {
		err = f.startSlowBucket(ctx, dir)
	}
	if err == nil {
		err = f.fill(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, f.stop())
	}
	return f, nil
}

func (f *fleet) startSlowBucket(ctx context.Context, dir string) error {
	const name, seed = "bench", 1
	server, stop, err := s3test.StartMinIO(ctx, dir)
	if err != nil {
		return err
	}
	f.slow, f.stopMinIO = s3test.StartSlow(server.Addr(), seed), stop
	f.cfg.Bucket, f.cfg.Env = f.slow.URL(server.S3URL(name)), server.Env()
	return server.MakeBucket(ctx, name)
}

// add starts a gateway with an empty disk.
func (f *fleet) add(ctx context.Context) (*silttest.Gateway, error) {
	cfg := f.cfg
	if f.spools {
		cfg.Args = slices.Concat(cfg.Args, []string{"--spool", filepath.Join(f.spoolsDir, fmt.Sprint(len(f.gateways)))})
	}
	g, err := silttest.StartGateway(ctx, cfg)
	if err == nil {
		f.gateways = append(f.gateways, g)
	}
	return g, err
}

// fill brings the fleet up to its size, and returns once each gateway knows of the others.
func (f *fleet) fill(ctx context.Context) error {
	for len(f.gateways) < nodes {
		if _, err := f.add(ctx); err != nil {
			return err
		}
	}
	for _, g := range f.gateways {
		if err := awaitNodes(ctx, g.Addr()); err != nil {
			return err
		}
	}
	return nil
}

// beginRound replaces the gateways that the round before took away, and creates a topic.
func (f *fleet) beginRound(ctx context.Context, topic string, partitions int32) error {
	if err := f.fill(ctx); err != nil {
		return err
	}
	if err := createTopic(ctx, f.addr(), topic, partitions); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	return nil
}

func awaitNodes(ctx context.Context, addr string) error {
	return await(ctx, func() error {
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr)) // A new one, whose first question goes to addr.
		if err != nil {
			return err
		}
		defer admin.Close()
		brokers, err := admin.ListBrokers(ctx)
		if err == nil && len(brokers) != nodes {
			err = fmt.Errorf("%s lists %d of %d nodes", addr, len(brokers), nodes)
		}
		return err
	})
}

// killNewest leaves its disk for the next gateway that is added.
func (f *fleet) killNewest() {
	f.gateways[len(f.gateways)-1].Kill()
	f.gateways = f.gateways[:len(f.gateways)-1]
}

// discardGateways stops them all at once, and erases their disks.
func (f *fleet) discardGateways() error {
	var stopping errgroup.Group
	for _, g := range f.gateways {
		stopping.Go(func() error {
			logLanes(g)
			return g.Stop()
		})
	}
	f.gateways = nil
	return errors.Join(stopping.Wait(), os.RemoveAll(f.spoolsDir))
}

// logLanes shows whether a gateway with a spool fell back on the bucket, which would be in its figures.
func logLanes(g *silttest.Gateway) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var all, stored float64
	if g.Scrape(ctx, map[string]*float64{"silt_chunks_total": &all}) == nil {
		_ = g.Scrape(ctx, map[string]*float64{`silt_chunks_total{durable="bucket"`: &stored}) // It is absent until there is one.
		log.Printf("gateway %d committed %.0f chunks, of which %.0f waited for the bucket", g.NodeID(), all, stored)
	}
}

func (f *fleet) stop() error {
	err := f.discardGateways()
	if f.slow != nil {
		f.slow.Close()
		f.stopMinIO()
	}
	return errors.Join(err, f.db.Stop())
}

func (f *fleet) name() string {
	if f.spools {
		return "Silt, quorum"
	}
	return "Silt, object"
}

func (f *fleet) addr() string { return f.gateways[0].Addr() }
func (f *fleet) puts() int    { return f.slow.Counts()[s3test.Put] }

func (f *fleet) components() (all []component) {
	for i, g := range f.gateways {
		all = append(all, component{fmt.Sprint("gateway ", i+1), g.PID()})
	}
	return append(all, component{"Postgres", f.db.PID()})
}

// reclaim leaves MinIO's objects where they are.
func (f *fleet) reclaim(ctx context.Context, topic string) error {
	if f.slow != nil {
		return nil
	}
	return f.backend.reclaim(ctx, topic)
}

func (f *fleet) profile(ctx context.Context, length time.Duration, path string) error {
	return saveProfile(ctx, f.gateways[0], length, path)
}
