// Package metadata is Silt's state in Postgres. It and the packages below it hold all of Silt's SQL, and never call the bucket.
// A Store opens one pool of connections, and has a field for each part of the state. Code that needs only some parts takes only those.
//
// Every transaction takes its locks in this order, and locks the rows of each kind in sorted order: the cluster's row, writers, jumps,
// topics, transactions, producer ids, coordinators, groups, shards, fold marks, logs, index rows, segments, gateways, holders,
// the schema registry, receipts, tables' leases, tables.
// When one transaction spans several parts, the lower part exports a Queue function that adds its statements to that transaction.
//
// Its API may change.
package metadata

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/metadata/binding"
	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/metadata/compaction"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/incarnation"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/jumps"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/memory"
	"github.com/silt/silt/metadata/mirrors"
	"github.com/silt/silt/metadata/policy"
	"github.com/silt/silt/metadata/reports"
	"github.com/silt/silt/metadata/schemas"
	"github.com/silt/silt/metadata/segments"
	"github.com/silt/silt/metadata/shares"
	"github.com/silt/silt/metadata/snapshot"
	"github.com/silt/silt/metadata/storednames"
)

// The errors that all parts return. Each is named for the caller's next move.
var (
	ErrUnavailable = pg.ErrUnavailable // Retry; nothing was written.
	ErrClosed      = pg.ErrClosed      // A kind of ErrUnavailable: the database was restarted or replaced, or is being recovered.
	ErrUnknown     = pg.ErrUnknown     // Retry; it may have been written.
	ErrTooLate     = pg.ErrTooLate     // Drop the work; it can never commit.
	ErrConflict    = pg.ErrConflict    // Another process changed it first. Read again, then decide.
	ErrSealed      = pg.ErrSealed      // Make the chunks durable elsewhere; they are not committed.
	ErrNotFound    = pg.ErrNotFound    // Tell the user.
)

// LeaseTerm is how long a process that has gone silent keeps its node id, its claims and its locks.
const LeaseTerm = pg.LeaseTerm

// Config says how to reach Postgres. It needs either URL or URLFile.
type Config struct {
	URL     string
	URLFile string                // A file that holds the URL. It is read for each new connection.
	Logger  *slog.Logger          // Nil means slog's default.
	Metrics prometheus.Registerer // May be nil.
}

func (cfg Config) pool() pg.Config {
	return pg.Config{URL: cfg.URL, URLFile: cfg.URLFile, Logger: cfg.Logger}
}

// A Store is one process's access to Postgres. Its views, topics and security settings follow the database while Run or Follow runs.
type Store struct {
	Incarnation *incarnation.Store
	Binding     *binding.Store
	Policy      *policy.Store
	StoredNames *storednames.Store
	Segments    *segments.Store
	Leases      *leases.Store
	Groups      *groups.Store
	Shares      *shares.Store
	Schemas     *schemas.Store
	Catalog     *catalog.Store

	Views        *journal.Views
	Commits      *journal.Commits
	Topics       *journal.Topics
	Producers    *journal.Producers
	Transactions *journal.Transactions
	Index        *journal.Index
	Salvage      *journal.Salvage
	Jumps        *jumps.Store
	Mirrors      *mirrors.Store

	Compaction *compaction.Store
	Reports    *reports.Store
	Snapshots  *snapshot.Store
	Memory     *memory.Store

	pool *pg.Pool
}

func newStore(pool *pg.Pool, metrics prometheus.Registerer) *Store {
	segs, views := segments.New(pool), journal.NewViews(pool, metrics)
	settings, registry := policy.New(pool), schemas.New(pool)
	return &Store{
		Incarnation: incarnation.New(pool),
		Binding:     binding.New(pool),
		Policy:      settings,
		StoredNames: storednames.New(pool),
		Segments:    segs,
		Leases:      leases.New(pool, segs),
		Groups:      groups.New(pool),
		Shares:      shares.New(pool),
		Schemas:     registry,
		Catalog:     catalog.New(pool),

		Views:        views,
		Commits:      journal.NewCommits(pool, views, segs),
		Topics:       journal.NewTopics(pool, views),
		Producers:    journal.NewProducers(pool, views),
		Transactions: journal.NewTransactions(pool, views),
		Index:        journal.NewIndex(pool, views),
		Salvage:      journal.NewSalvage(pool, views),
		Jumps:        jumps.New(pool),
		Mirrors:      mirrors.New(pool, views),

		Compaction: compaction.New(pool),
		Reports:    reports.New(pool),
		Snapshots:  snapshot.New(pool),
		Memory:     memory.New(pool, views, settings, registry, segs, metrics),

		pool: pool,
	}
}

// Migrate brings the database's schema up to date. Any number of processes may call it at once.
func Migrate(ctx context.Context, cfg Config) error {
	pool, err := pg.Connect(ctx, cfg.pool())
	if err != nil {
		return err
	}
	defer pool.Close()
	return pool.Migrate(ctx)
}

// Open connects to a database that Migrate has prepared. It registers this process as a writer,
// and loads the topics and the security settings. It fails with ErrClosed unless the database is open and has stayed on its server.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	pool, err := pg.Connect(ctx, cfg.pool())
	if err != nil {
		return nil, err
	}
	pool.Keeper = redo.NewKeeper(redo.MaxBytes)
	s := newStore(pool, cfg.Metrics)
	for _, step := range []func(context.Context) error{pool.CheckSchema, s.enterAsFound, s.Segments.RegisterWriter, s.Views.Refresh, s.Policy.Load} {
		if err := step(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// OpenForOperator connects for an operator's command. Connecting writes nothing, so a command that only reads
// can use a standby, or a role that may only read. The store is not a writer and loads no topics or views, so it must not be run.
// It serves Reports, Binding, Mirrors and Snapshots, lists leases, reads and changes the states of segments, and has Topics.ChangeOne.
func OpenForOperator(ctx context.Context, cfg Config) (*Store, error) {
	pool, err := pg.ConnectForOperator(ctx, cfg.pool())
	if err != nil {
		return nil, err
	}
	if err := pool.RequireOwnSchema(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return newStore(pool, nil), nil
}

// Close releases the connections. Call it once Run or Follow has returned.
func (s *Store) Close() { s.pool.Close() }

// Now returns Postgres's time, in milliseconds since the epoch.
func (s *Store) Now(ctx context.Context) (now int64, err error) {
	db := s.pool.Work.Pipeline()
	pg.QueueClock(db, &now)
	err = db.Send(ctx)
	return now, err
}
