package rig

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// Eager is an interval at which the compactor merges and deletes within seconds, so that a round can be charged for that work.
	Eager = 500 * time.Millisecond

	// nothingToMerge holds once each segment's live bytes are all in rows that were merged or left in place, and no segment is dead
	// or waits for a rewrite that leaving it in place has only put off.
	nothingToMerge = `
SELECT NOT EXISTS (SELECT FROM slices WHERE tier = 0) AND NOT EXISTS (
    SELECT FROM segments AS s WHERE dead OR NOT merged AND (rewrite_at IS NOT NULL
        OR NOT EXISTS (SELECT FROM slices WHERE tier > 0 AND writer = s.writer AND number = s.number)))`
	nothingStored = `SELECT NOT EXISTS (SELECT FROM segments)`
)

// A FleetConfig says how many gateways a fleet has, where records are when they are acknowledged, and where they end up.
type FleetConfig struct {
	Size         int
	Spools       bool          // Without them, every write takes the object lane.
	SlowBucket   bool          // Use MinIO behind a proxy that delays as S3 does, in place of a folder.
	Undelayed    bool          // With SlowBucket, run MinIO and the proxy, but add no delays.
	CompactEvery time.Duration // 0 is the compactor's default.
	LoneArchiver bool          // A process of its own writes the archive, so that its cost can be told apart. It needs a folder.

	PostgresRoundTrip time.Duration // If set, a proxy puts Postgres this far from the gateways and the compactor.
}

// A Fleet is a running Silt: gateways and a compactor. The gateways PUT as often as they would on S3, unless there is only one and
// its bucket is a folder.
type Fleet struct {
	*backend
	FleetConfig
	spoolsDir string
	gateways  []*silttest.Gateway
	compactor *silttest.Process
	slow      *slowBucket   // Nil on a folder.
	distance  net.Listener  // Nil without a PostgresRoundTrip.
	archiver  *loneArchiver // Nil without LoneArchiver.
}

// Start starts a fleet that keeps its data in dir.
func (c FleetConfig) Start(ctx context.Context, dir string) (System, error) {
	b, err := startBackend(ctx, dir)
	if err != nil {
		return nil, err
	}
	f := &Fleet{backend: b, FleetConfig: c, spoolsDir: filepath.Join(dir, "spools")}
	if c.Size > 1 || c.SlowBucket {
		f.Config.Args = append(f.Config.Args, "--flush-interval", s3FlushInterval)
	}
	if c.SlowBucket {
		if f.slow, err = startSlowBucket(ctx, dir, &f.Config); err == nil && c.Undelayed {
			f.slow.DropDelays()
		}
	}
	if err == nil && c.PostgresRoundTrip > 0 {
		if f.distance, err = startDistance(pgtest.Addr(b.db.URL()), c.PostgresRoundTrip); err == nil {
			f.Config.Postgres = pgtest.Via(b.db.URL(), f.distance.Addr().String())
		}
	}
	if err == nil && c.LoneArchiver {
		err = f.startArchiver(ctx, dir)
	}
	if err == nil {
		err = f.Fill(ctx)
	}
	if err == nil {
		cfg := f.Config
		cfg.Args = []string{"--compact-interval", c.CompactEvery.String(), "--delete-grace", "2s"}
		cfg.Env = append([]string{"SILT_UNDELETE_WINDOW=0"}, cfg.Env...)
		f.compactor, err = silttest.StartCompactor(ctx, cfg)
	}
	if err != nil {
		return nil, errors.Join(err, f.Stop())
	}
	return f, nil
}

// Add starts one more gateway. Its spool is empty, unless it takes over the one that KillNewest left.
func (f *Fleet) Add(ctx context.Context) (*silttest.Gateway, error) {
	cfg := f.Config
	if f.Spools {
		cfg.Args = slices.Concat(cfg.Args, []string{"--spool", filepath.Join(f.spoolsDir, fmt.Sprint(len(f.gateways)))})
	}
	g, err := silttest.StartGateway(ctx, cfg)
	if err == nil {
		f.gateways = append(f.gateways, g)
	}
	return g, err
}

// Fill brings the fleet up to its size, and returns once each gateway knows of the others.
func (f *Fleet) Fill(ctx context.Context) error {
	for len(f.gateways) < f.Size {
		if _, err := f.Add(ctx); err != nil {
			return err
		}
	}
	for _, g := range f.gateways {
		if err := awaitNodes(ctx, g.Addr(), f.Size); err != nil {
			return err
		}
	}
	return nil
}

func awaitNodes(ctx context.Context, addr string, want int) error {
	return Await(ctx, func() error {
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr)) // A new client each time, since only its first request is sure to go to addr.
		if err != nil {
			return err
		}
		defer admin.Close()
		brokers, err := admin.ListBrokers(ctx)
		if err == nil && len(brokers) != want {
			err = fmt.Errorf("%s lists %d of %d nodes", addr, len(brokers), want)
		}
		return err
	})
}

// KillNewest kills the gateway that was added last. Its spool stays, for the next gateway that is added.
func (f *Fleet) KillNewest() {
	f.gateways[len(f.gateways)-1].Kill()
	f.gateways = f.gateways[:len(f.gateways)-1]
}

// DiscardGateways stops all the gateways at once, and erases their spools.
func (f *Fleet) DiscardGateways() error {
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

// logLanes logs how many of a gateway's chunks waited for the bucket. If a gateway with a spool fell back on the bucket, that has
// affected the figures.
func logLanes(g *silttest.Gateway) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var all, stored float64
	if g.Scrape(ctx, map[string]*float64{"silt_chunks_total": &all}) == nil {
		// The series is absent until such a chunk is committed.
		_ = g.Scrape(ctx, map[string]*float64{`silt_chunks_total{durable="bucket"`: &stored})
		log.Printf("gateway %d committed %.0f chunks, of which %.0f waited for the bucket", g.NodeID(), all, stored)
	}
}

// Stop stops every process of the fleet.
func (f *Fleet) Stop() error {
	err := f.DiscardGateways()
	if f.compactor != nil {
		err = errors.Join(err, f.compactor.Stop())
	}
	if f.archiver != nil {
		f.archiver.process.Kill()
	}
	if f.slow != nil {
		f.slow.stop()
	}
	if f.distance != nil {
		f.distance.Close()
	}
	return errors.Join(err, f.db.Stop())
}

// Addr returns the first gateway's Kafka address.
func (f *Fleet) Addr() string { return f.gateways[0].Addr() }

// Components returns the gateways, Postgres and the compactor. MinIO stands in for S3, and is not charged for.
func (f *Fleet) Components() (all []Component) {
	for _, g := range f.gateways {
		all = append(all, Component{"gateway", g.PID()})
	}
	return append(all, Component{"Postgres", f.db.PID()}, Component{"compactor", f.compactor.PID()})
}

// AwaitIdle waits until everything that was written is merged or left in place, and the segments that merges emptied are deleted.
func (f *Fleet) AwaitIdle(ctx context.Context) error {
	if err := Sleep(ctx, leastIdleWait); err != nil {
		return err
	}
	return f.until(ctx, nothingToMerge)
}

// Reclaim waits until the cluster has no segments at all, so the deleted topic must have been the only one with records.
func (f *Fleet) Reclaim(ctx context.Context, _ string) error { return f.until(ctx, nothingStored) }

func (f *Fleet) until(ctx context.Context, query string) error {
	conn, err := pgx.Connect(ctx, f.db.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return pollUntil(ctx, conn, f.compactor, query)
}

// Profile saves the first gateway's CPU profile to path, and the compactor's to path.compactor.
func (f *Fleet) Profile(ctx context.Context, length time.Duration, path string) error {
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

// Requests counts the requests that a system's bucket has had so far. It returns nil unless the system is a fleet with SlowBucket.
func Requests(sys System) map[s3test.Kind]int {
	if f, ok := sys.(*Fleet); ok && f.slow != nil {
		return f.slow.Counts()
	}
	return nil
}

// RequestsIn is Requests for the objects below one of the bucket's folders. The system must be a fleet with SlowBucket.
func RequestsIn(sys System, folder string) map[s3test.Kind]int {
	return sys.(*Fleet).slow.CountsIn(folder)
}
