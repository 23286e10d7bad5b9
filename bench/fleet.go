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

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// nodes is the size of a fleet of gateways, and of a replicated Kafka.
	nodes = 3
	// eager has a compactor merge and delete within seconds, so that a round can be charged for that.
	eager = 500 * time.Millisecond

	nothingToMerge = `SELECT NOT EXISTS (SELECT FROM slices WHERE tier = 0) AND NOT EXISTS (SELECT FROM segments WHERE NOT merged OR dead)`
	nothingStored  = `SELECT NOT EXISTS (SELECT FROM segments)`
)

// A fleetConfig says where a fleet's records are when it acknowledges them, and where they end up.
type fleetConfig struct {
	size         int
	spools       bool          // Without them, every write takes the object lane.
	slowBucket   bool          // MinIO behind the model of S3's delays, in place of a folder.
	undelayed    bool          // The same programs run, but without the delays.
	compactEvery time.Duration // 0 is the compactor's default.
}

// A fleet is gateways and a compactor. Unless it is one gateway on a folder, they PUT as often as they would on S3.
type fleet struct {
	*backend
	fleetConfig
	spoolsDir string
	gateways  []*silttest.Gateway
	compactor *silttest.Process
	slow      *s3test.Slow // Nil on a folder.
	stopMinIO func()
}

func (c fleetConfig) start(ctx context.Context, dir string) (system, error) {
	b, err := startBackend(ctx, dir)
	if err != nil {
		return nil, err
	}
	f := &fleet{backend: b, fleetConfig: c, spoolsDir: filepath.Join(dir, "spools")}
	if c.size > 1 || c.slowBucket {
		f.cfg.Args = append(f.cfg.Args, "--flush-interval", "250ms")
	}
	if c.slowBucket {
		err = f.startSlowBucket(ctx, dir)
	}
	if err == nil {
		err = f.fill(ctx)
	}
	if err == nil {
		cfg := f.cfg
		cfg.Args = []string{"--compact-interval", c.compactEvery.String(), "--delete-grace", "2s"}
		f.compactor, err = silttest.StartCompactor(ctx, cfg)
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
	if f.undelayed {
		f.slow.DropDelays()
	}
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
	for len(f.gateways) < f.size {
		if _, err := f.add(ctx); err != nil {
			return err
		}
	}
	for _, g := range f.gateways {
		if err := awaitNodes(ctx, g.Addr(), f.size); err != nil {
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

func awaitNodes(ctx context.Context, addr string, nodes int) error {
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
	if f.compactor != nil {
		err = errors.Join(err, f.compactor.Stop())
	}
	if f.slow != nil {
		f.slow.Close()
		f.stopMinIO()
	}
	return errors.Join(err, f.db.Stop())
}

func (f *fleet) addr() string { return f.gateways[0].Addr() }

func (f *fleet) components() (all []component) {
	for _, g := range f.gateways {
		all = append(all, component{"gateway", g.PID()})
	}
	return append(all, component{"Postgres", f.db.PID()}, component{"compactor", f.compactor.PID()})
}

// settle waits until all that was written is merged, and its first objects are deleted.
func (f *fleet) settle(ctx context.Context) error {
	if err := sleep(ctx, settleTime); err != nil {
		return err
	}
	return f.until(ctx, nothingToMerge)
}

func (f *fleet) reclaim(ctx context.Context, _ string) error { return f.until(ctx, nothingStored) }

func (f *fleet) until(ctx context.Context, query string) error {
	conn, err := pgx.Connect(ctx, f.db.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return pollUntil(ctx, conn, f.compactor, query)
}

// profile covers the compactor too, in a file of its own.
func (f *fleet) profile(ctx context.Context, length time.Duration, path string) error {
	var saving errgroup.Group
	for path, p := range map[string]*silttest.Process{path: f.gateways[0].Process, path + ".compactor": f.compactor} {
		saving.Go(func() error {
			profile, err := p.Get(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", length.Seconds()))
			if err != nil {
				return err
			}
			return os.WriteFile(path, profile, 0o644)
		})
	}
	return saving.Wait()
}

// requests counts what a system's bucket has been asked so far. It is nil unless that is the slow one.
func requests(sys system) map[s3test.Kind]int {
	if f, ok := sys.(*fleet); ok && f.slow != nil {
		return f.slow.Counts()
	}
	return nil
}
