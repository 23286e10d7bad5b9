// Package tables writes topics as Iceberg tables. It reads committed records straight from Postgres and the bucket.
//
// Any number of processes may run it, and each may be killed or paused at any point. That is safe because a table's snapshot names
// the offsets that it holds, and the catalog moves from one version to the next by compare-and-swap. Leases only keep two processes
// from doing the same work. docs/internals/tables.md has the design. Its API may change.
package tables

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/web"
	"github.com/silt/silt/metadata"
)

// A process has what the work on all tables shares.
type process struct {
	cfg      Config
	sizes    sizes
	log      *slog.Logger
	metrics  *metrics
	store    *metadata.Store
	bucket   bucket.Bucket
	location bucket.Location
	reader   *reader.Reader
	// awaitArchive returns once all that was committed before the call is in the archive.
	awaitArchive func(context.Context) error

	turns, merges *semaphore.Weighted // These bound the memory. Those who wait are served in order.
}

func newProcess(cfg Config, store *metadata.Store, b bucket.Bucket, at bucket.Location, r prometheus.Registerer) *process {
	return &process{
		cfg: cfg, sizes: defaultSizes, log: cfg.Logger, metrics: newMetrics(r), store: store, bucket: b, location: at,
		reader: reader.New(reader.Config{
			Views: store.Views, Index: store.Index, Bucket: b, Spools: uploaded{store.Segments, b}, CacheBytes: cacheBytes,
			Logger: cfg.Logger, Metrics: r,
		}),
		awaitArchive: store.Snapshots.Await,
		turns:        semaphore.NewWeighted(turnsAtOnce), merges: semaphore.NewWeighted(1),
	}
}

// Run writes tables until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	server, err := web.Start(web.Config{HTTP: cfg.HTTP, Logger: cfg.Logger})
	if err != nil {
		return err
	}
	defer server.Stop()
	conn, err := cluster.Connect(ctx, cluster.Endpoints{
		Postgres: cfg.Postgres, PostgresFile: cfg.PostgresFile, Bucket: cfg.Bucket,
		NoMigrate: cfg.NoMigrate, Explain: server.Explain, Logger: cfg.Logger, Metrics: server.Metrics,
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer conn.Store.Close()
	if err := conn.GuardPages(ctx, server, nil); err != nil {
		return err
	}
	p := newProcess(cfg, conn.Store, conn.Bucket, conn.Location, server.Metrics)
	server.Ready.Store(true)
	cfg.Logger.Info("silt-tables ready", "http", server.Addr)
	if cfg.Ready != nil {
		cfg.Ready(Info{HTTP: server.Addr})
	}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return conn.NewArchiver().Run(ctx) })
	parts.Go(func() error { return conn.Store.Follow(ctx) })
	parts.Go(func() error { return conn.Store.AttendTables(ctx) })
	parts.Go(func() error { return p.reader.Run(ctx) })
	parts.Go(func() error {
		stop := p.start(ctx)
		defer func() { stop() }()
		// What a scheduler has read is worthless once the database may have lost commits, so a new one then takes its place.
		return conn.NewWatcher(heal.Process{Compactor: rand.Int64(), Reset: func(context.Context) error {
			stop()
			p.reader.Forget()
			stop = p.start(ctx)
			return nil
		}}).Run(ctx)
	})
	return parts.Wait()
}

// start runs a scheduler until ctx ends or stop is called. stop waits for it.
func (p *process) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { newScheduler(p).run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
