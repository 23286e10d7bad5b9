// Package metadata is Silt's state in Postgres: topics, leases, and the sharded journal with this
// process's live views of it. It holds all of Silt's SQL and never calls the bucket.
//
// Every transaction locks in this order, each kind sorted: the cluster's row, writers, topics, transactions,
// producer ids, coordinators, groups, shards, fold marks, logs, index rows, segments, gateways, holders.
package metadata

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/ledger"
)

// Errors are named for the caller's next move.
var (
	ErrUnavailable = errors.New("postgres is unavailable")                  // Retry; nothing was written.
	ErrUnknown     = errors.New("postgres did not say if it has committed") // Retry; it may have been written.
	ErrFenced      = errors.New("fenced")                                   // Drop the work; it can never commit.
	ErrSealed      = errors.New("the segment is sealed")                    // Make the chunks durable elsewhere; they are not committed.
	ErrNotFound    = errors.New("not found")                                // Tell the user.
)

// LeaseTerm is how long a process that has gone silent keeps its node id and its locks.
const LeaseTerm = 5 * time.Second

// Config says how to reach Postgres. It needs either URL or URLFile.
type Config struct {
	URL     string
	URLFile string                // A file that holds the URL. It is read for each new connection.
	Logger  *slog.Logger          // Nil means slog's default.
	Metrics prometheus.Registerer // May be nil.
}

// A Store is one process's access to Postgres. Its views and topics follow the database while Run runs.
type Store struct {
	pool                                *pool
	commits, groupWrites, control, work *share

	log      *slog.Logger
	complain rate.Sometimes
	metrics  metrics
	writer   atomic.Pointer[writer]
	catalog  catalog
	policy   policyCopy
	shards   [ledger.Shards]shard

	storedNames storedNamesCopy

	lookWanted chan struct{}
	looked     broadcast
	appended   atomic.Uint64 // The ShardSet that this process has appended to since NextAppends last returned.
	appending  chan struct{}
	// forgottenThrough is the highest producer id whose state a partition may have lost.
	forgottenThrough atomic.Int64
}

// Open connects to a database that Migrate has prepared.
func Open(ctx context.Context, cfg Config) (_ *Store, err error) {
	s := &Store{
		log: cfg.Logger, complain: rate.Sometimes{Interval: time.Minute},
		metrics: newMetrics(cfg.Metrics), lookWanted: make(chan struct{}, 1), appending: make(chan struct{}, 1),
	}
	if s.log == nil {
		s.log = slog.Default()
	}
	if s.pool, err = connect(ctx, cfg, primaryOnly); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	s.commits, s.control = s.pool.share(forCommits), s.pool.share(forControl)
	s.groupWrites, s.work = s.pool.share(forGroups), s.pool.share(forWork)
	if err := checkSchema(ctx, s.pool.conns); err != nil {
		return nil, err
	}
	if err := s.registerWriter(ctx); err != nil {
		return nil, err
	}
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	if err := s.refreshPolicy(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Close releases the connections, once Run has returned.
func (s *Store) Close() { s.pool.close() }

// Run follows the journal, folds it, aborts late transactions and expires old rows until ctx ends.
// routedHere says which shards this process folds without waiting for another to do it.
func (s *Store) Run(ctx context.Context, routedHere func(ledger.Shard) bool) error {
	var g errgroup.Group
	chore := func(name string, interval time.Duration, do func(context.Context) error) {
		g.Go(func() error { return s.every(ctx, name, interval, do) })
	}
	g.Go(func() error { return s.Follow(ctx) })
	chore("fold the journal", foldCheckInterval, func(ctx context.Context) error { return s.foldDue(ctx, routedHere) })
	chore("expire producers", producerSweepInterval, func(ctx context.Context) error {
		return s.expireProducers(ctx, routedHere, producerExpiry)
	})
	chore("abort transactions that have timed out", timeoutCheckInterval, func(ctx context.Context) error {
		return s.abortTimedOut(ctx, routedHere)
	})
	chore("expire transactional ids", producerSweepInterval, s.expireTransactions)
	return g.Wait()
}

// Follow is the part of Run that every process needs: it keeps topics, views, security settings and the writer's row up to date.
func (s *Store) Follow(ctx context.Context) error {
	var g errgroup.Group
	g.Go(func() error { return s.keepLooking(ctx) })
	g.Go(func() error {
		return s.every(ctx, "read the security settings", policyInterval, func(ctx context.Context) error {
			_, err := s.FreshPolicy(ctx)
			return err
		})
	})
	g.Go(func() error { return s.every(ctx, "end stalled transactions", time.Second, s.endStalled) })
	g.Go(func() error { return s.every(ctx, "expire chunks and writers", writerInterval, s.expireRows) })
	return g.Wait()
}

// every repeats a chore, and logs only the first of a run of failures.
func (s *Store) every(ctx context.Context, name string, interval time.Duration, do func(context.Context) error) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		err := do(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Warn("cannot "+name, "err", err)
		}
		failing = err != nil
	}
}
