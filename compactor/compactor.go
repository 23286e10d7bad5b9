// Package compactor merges small segments into large ones, enforces retention, compacts keys and deletes garbage.
//
// Any number of compactors may run, and each may be killed or paused at any point. That is safe because each result replaces
// its input rows in one transaction, which fails unless those rows are still there, and because an object is deleted only once
// Postgres has promised never to refer to it again, and the archive has that promise. Leases only keep two compactors from
// doing the same work.
//
// Only Run and its config types are public API.
package compactor

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/leases"
)

type compactor struct {
	cfg     Config
	sizes   sizes
	log     *slog.Logger
	metrics metrics
	store   *metadata.Store
	bucket  bucket.Bucket
	reserve *cluster.Reserve
	// awaitArchive returns once all that was committed before the call is in the archive.
	awaitArchive func(context.Context) error

	turn        time.Duration // How long one task may run before it lets the others run.
	spillFolder string        // Where temporary files are written. Empty means the system's folder.

	noStash rate.Sometimes // Limits how often a temporary file that failed is logged.

	process    int64 // The random id under which this compactor holds its lease.
	shards     atomic.Pointer[[]ledger.Shard]
	homes      homes
	shunned    shunned
	surveyed   time.Time
	dirtySince map[ledger.PartitionID]time.Time // When each partition that awaits key compaction was found due.
	paused     *ledger.Partition                // The partition whose key compaction is paused while other tasks run, if any.
	// fruitless remembers the merged rows that retention loaded and could not cut, because their first batch was larger than the bytes
	// by which the partition exceeded retention.bytes. The value is that excess, and the row is not loaded again until it changes.
	fruitless   map[journal.PartitionOffset]int64
	failing     sync.Map // By task name, the failure of each task whose last try failed.
	uncommitted uncommitted
	stored      atomic.Int64 // The bytes of this compactor's shards at the last survey.
	// rewriteFailed is true from a failed rewrite until one succeeds. The task's entry in failing cannot serve for this,
	// because a try that finds nothing to rewrite also clears that entry.
	rewriteFailed bool
}

// Run compacts until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	superusers, err := auth.ParseSuperusers(cfg.Superusers)
	if err != nil {
		return err
	}
	server, err := startWeb(cfg)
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
	if err := conn.GuardPages(ctx, server, superusers); err != nil {
		return err
	}

	c := newCompactor(cfg, conn.Store, conn.Bucket, server.Metrics)
	c.sizes = sizesFor(conn.Location)
	if c.sizes.smallGet > 0 && disk.InMemory(os.TempDir()) {
		c.sizes.smallGet = 0
		c.log.Warn(noStashWarning, "in_memory", os.TempDir())
	}
	c.try(ctx, "renew the lease", c.renew)
	c.try(ctx, purgeTask, c.recordWindow)
	server.Ready.Store(true)
	c.log.Info("compactor ready", "http", server.Addr, server.LogAttr())
	if cfg.Ready != nil {
		cfg.Ready(Info{HTTP: server.Addr, Web: server.WebAddr})
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return conn.NewArchiver().Run(ctx) })
	parts.Go(func() error { return conn.Store.Follow(ctx) })
	parts.Go(func() error {
		s := &shift{ctx: ctx, compactor: c}
		s.start()
		defer s.end()
		return conn.NewWatcher(heal.Process{Compactor: c.process, Reset: s.restart}).Run(ctx)
	})
	err = parts.Wait()
	if err := conn.Store.Leases.ReleaseCompactor(context.WithoutCancel(ctx), c.process); err != nil {
		c.log.Warn("cannot give up the lease; it will run out", "err", err)
	}
	return err
}

func newCompactor(cfg Config, store *metadata.Store, b bucket.Bucket, r prometheus.Registerer) *compactor {
	c := &compactor{cfg: cfg, sizes: defaultSizes, log: cfg.Logger, metrics: newMetrics(r), store: store, bucket: b, process: rand.Int64()}
	c.reserve, c.turn = cluster.NewReserve(b), max(cfg.Interval, minTurn)
	c.awaitArchive = func(ctx context.Context) error { return store.Snapshots.AwaitToDelete(ctx) }
	c.fruitless = map[journal.PartitionOffset]int64{}
	c.noStash.Interval = time.Hour
	c.shards.Store(new([]ledger.Shard))
	return c
}

// successor returns a compactor with the same settings and lease, which knows nothing else.
func (c *compactor) successor() *compactor {
	next := newCompactor(c.cfg, c.store, c.bucket, nil)
	next.sizes, next.metrics, next.process = c.sizes, c.metrics, c.process
	return next
}

// work runs the tasks until ctx ends. The store must be followed meanwhile.
func (c *compactor) work(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { repeat(ctx, leases.RenewInterval, func() { c.try(ctx, "renew the lease", c.renew) }) })
	wg.Go(func() {
		repeat(ctx, c.cfg.Interval, func() { c.collectGarbage(ctx, "delete dead segments", c.deleteDead) })
	})
	wg.Go(func() {
		repeat(ctx, c.cfg.Interval, func() { c.collectGarbage(ctx, "delete orphans", c.deleteOrphans) })
	})
	repeat(ctx, c.cfg.Interval, func() {
		for c.round(ctx) {
			c.log.Debug("more is waiting to be merged")
		}
	})
	wg.Wait()
}

func (c *compactor) renew(ctx context.Context) error {
	shards, err := c.store.Leases.RenewCompactor(ctx, c.process)
	if err == nil {
		c.shards.Store(&shards)
	}
	return err
}

func (c *compactor) owns(shard ledger.Shard) bool { return slices.Contains(*c.shards.Load(), shard) }

// catchUp refreshes the topics, and folds the journals of this compactor's shards that have waited too long.
// Gateways normally fold sooner, unless the interval is very short or no gateway is running.
func (c *compactor) catchUp(ctx context.Context) error {
	confirming, cancel := context.WithTimeout(ctx, metadata.LeaseTerm)
	defer cancel()
	if err := c.store.Topics.Confirm(confirming, time.Now()); err != nil {
		return err
	}
	c.homes.refresh(c.store.Topics)
	c.fold(ctx, c.cfg.wait(mergeWait))
	return nil
}

// fold folds the journals of this compactor's shards that have waited at least that long.
func (c *compactor) fold(ctx context.Context, wait time.Duration) {
	c.try(ctx, "fold the journal", func(ctx context.Context) error {
		return c.store.Index.Fold(ctx, func(shard ledger.Shard, age time.Duration) bool { return age >= wait && c.owns(shard) })
	})
}
