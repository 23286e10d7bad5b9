package simulation

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/segmenter"
	"github.com/silt/silt/segmenter/spool"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The simulation proves something only if its database behaves like Postgres. So every story about
// segmenter.Journal, segmenter.Writer and spool.Store runs on both. If they differ, it is the model that is wrong.
func TestModelBehavesLikePostgres(t *testing.T) {
	for _, stories := range []map[string]func(backend){journalContract, spoolContract} {
		for name, story := range stories {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				t.Run("model", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { story(modelBackend(t)) }) })
				t.Run("postgres", func(t *testing.T) { story(postgresBackend(t)) })
			})
		}
	}
}

// A backend is a new database with one empty partition.
type backend struct {
	*testing.T
	partition ledger.Partition
	// start connects a new process.
	start func() stores
	// expireLease makes the lease of a node id run out. Until then a lease lasts, however slowly the test runs.
	expireLease func(node int32)
}

// stores are one process's access to a backend.
type stores struct {
	journal segmenter.Journal
	writer  segmenter.Writer
	spool   spool.Store
	// flush returns once the database knows what the writer was told by DoneThrough.
	flush func()
	// renew takes or renews the process's lease.
	renew func(leases.Lease)
	// fenceOrphans does what the compactor does before it deletes objects that have no row.
	fenceOrphans func(ids ...segment.ID) []segment.ID
}

func modelBackend(t *testing.T) backend {
	w := &world{ctx: t.Context(), luck: rand.New(&sharedSource{source: rand.NewPCG(1, 1)}), db: newDatabase()}
	t.Cleanup(func() { time.Sleep(time.Second) }) // Lets the model's background calls end.
	b := backend{T: t, partition: partitions[0].Partition}
	b.start = func() stores {
		p := (&machine{world: w, db: w.db}).newProcess(w.ctx)
		p.join()
		return stores{
			journal: p, writer: p, spool: p,
			flush: func() { time.Sleep(time.Second) },
			renew: func(l leases.Lease) {
				l.Writer = p.Writer()
				b.check(update(p.ctx, p, func(db *database) error { db.renew(l); return nil }))
			},
			fenceOrphans: func(ids ...segment.ID) []segment.ID { return must(p.fenceOrphans(ids)) },
		}
	}
	b.expireLease = func(node int32) {
		w.db.mu.Lock()
		defer w.db.mu.Unlock()
		for i, l := range w.db.leases {
			if l.NodeID == node {
				w.db.leases[i].expires = time.Now()
			}
		}
	}
	return b
}

// postgresBackend is the only part of the suite that knows how package metadata is put together.
func postgresBackend(t *testing.T) backend {
	b, ctx := backend{T: t}, t.Context()
	cfg := metadata.Config{URL: pgtest.Database(t), Logger: slog.New(slog.DiscardHandler)}
	b.check(metadata.Migrate(ctx, cfg))
	conn, err := pgx.Connect(ctx, cfg.URL)
	b.check(err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	setExpiry := func(node int32, when string) {
		_, err := conn.Exec(ctx, `UPDATE gateways SET expires_at = $2::text::timestamptz WHERE node_id = $1`, node, when)
		b.check(err)
	}
	open := func() *metadata.Store {
		s, err := metadata.Open(ctx, cfg)
		b.check(err)
		followed := make(chan error, 1)
		go func() { followed <- s.Follow(ctx) }()
		t.Cleanup(func() { <-followed; s.Close() })
		return s
	}

	admin := open()
	_, err = admin.Topics.Create(ctx, journal.NewTopic{Name: "orders", Partitions: 1, ReplicationFactor: 1})
	b.check(err)
	b.partition = admin.Topics.ByName("orders").Partitions[0]
	b.expireLease = func(node int32) { setExpiry(node, "epoch") }
	b.start = func() stores {
		s := open()
		return stores{
			journal: s.Commits, writer: s.Segments, spool: s.Segments,
			flush: func() { b.check(s.ExpireRows(ctx)) },
			renew: func(l leases.Lease) {
				_, err := s.Leases.Renew(ctx, &l)
				b.check(err)
				setExpiry(l.NodeID, "infinity")
			},
			fenceOrphans: func(ids ...segment.ID) []segment.ID {
				orphans, err := s.Compaction.FenceOrphans(ctx, ids)
				b.check(err)
				return orphans
			},
		}
	}
	return b
}

func (b backend) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b backend) want(what string, got, want any) {
	b.Helper()
	if !reflect.DeepEqual(got, want) {
		b.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (b backend) wantError(what string, got, want error) {
	b.Helper()
	if !errors.Is(got, want) {
		b.Errorf("%s: got %v, want %v", what, got, want)
	}
}
