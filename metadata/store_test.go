package metadata_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/localstack/postgres"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestAProcessThatCanRenewItsLeaseCanCommit(t *testing.T) {
	db, role := dbtest.NewOwned(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	role.Limit(1)
	role.Disconnect()
	dbtest.Eventually(t, "the lease is renewed on a new connection", func() bool {
		return storetest.Renew(t, p.Store) == nil && p.Connections() == 1
	})

	itsShard := func(shard ledger.Shard, _ time.Duration) bool { return shard == orders.Shard }
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, err := p.Try(storetest.Plain(orders))
			if err := errors.Join(err, p.Index.Fold(t.Context(), itsShard), storetest.Renew(t, p.Store)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	dbtest.WantEqual(t, "slices", len(p.Slices(orders)), 8)
}

func TestChunkRowsAndSilentWritersExpire(t *testing.T) {
	db := dbtest.New(t)
	silent, p := storetest.Start(db), storetest.Start(db)
	orders := p.NewPartition()
	silent.Want(storetest.Plain(orders), ledger.Stored, 0)
	p.Want(storetest.Plain(orders), ledger.Stored, 1)
	p.Segments.DoneThrough(p.Segments.NextSegment())
	db.Exec(`UPDATE writers SET seen_at = now() - interval '25 hours'`)
	dbtest.Check(t, p.ExpireRows(t.Context()))
	dbtest.WantEqual(t, "writers", db.Number(`SELECT count(*) FROM writers`), 1)
	dbtest.WantEqual(t, "chunks", db.Number(`SELECT count(*) FROM chunks`), 0)

	if _, err := silent.Try(storetest.Plain(orders)); !errors.Is(err, metadata.ErrTooLate) {
		t.Fatalf("an expired writer got %v, want ErrTooLate", err)
	}
	dbtest.Check(t, silent.ExpireRows(t.Context()))
	silent.Want(storetest.Plain(orders), ledger.Stored, 2)
}

func TestStalledWriterLosesItsLocks(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	p.Stop() // Follow refreshes the views instead.
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() { _ = p.Follow(ctx) })
	// No timeout in Postgres will end this transaction, just as when a process stops half way through sending a pipeline.
	stalled := db.Connect()
	_, err := stalled.Exec(t.Context(), `SET application_name = silt; BEGIN; SELECT FROM shards FOR UPDATE`)
	dbtest.Check(t, err)
	dbtest.Eventually(t, "a commit gets through", func() bool {
		_, err := p.Try(storetest.Plain(orders))
		return err == nil
	})
	if _, err := stalled.Exec(t.Context(), `COMMIT`); err == nil {
		t.Error("the stalled transaction could still commit")
	}
}

// twinOf returns a database with the same name and password on a server of its own.
func twinOf(db *dbtest.Database) *dbtest.Database {
	server, err := postgres.Start(db.Context(), postgres.Config{Dir: db.TempDir()})
	dbtest.Check(db, err)
	db.Cleanup(func() { dbtest.Check(db, server.Stop()) })
	u, err := url.Parse(db.URL)
	dbtest.Check(db, err)
	password, _ := u.User.Password()
	twin := dbtest.At(db.TB, server.URL())
	twin.Exec("CREATE DATABASE " + strings.TrimPrefix(u.Path, "/"))
	twin.Exec("ALTER ROLE CURRENT_USER PASSWORD '" + password + "'")
	twin.URL = pgtest.Via(db.URL, pgtest.Addr(server.URL()))
	dbtest.Check(db, metadata.Migrate(db.Context(), metadata.Config{URL: twin.URL}))
	return twin
}

func TestWritesFindThePrimaryAmongSeveralHosts(t *testing.T) {
	second := dbtest.New(t)
	first := twinOf(second)
	both := metadata.Config{URL: pgtest.Via(first.URL, pgtest.Addr(first.URL)+","+pgtest.Addr(second.URL))}
	// The twins are two incarnations, so this goes without the check that would keep a process from changing between them.
	running := storetest.OpenIdle(t, both).ForRecovery()
	dbtest.Check(t, running.Segments.RegisterWriter(t.Context()))
	dbtest.Check(t, storetest.Renew(t, running))
	dbtest.WantEqual(t, "leases on the second host", second.Number(`SELECT count(*) FROM gateways`), 0)

	// The first host becomes read-only and keeps its connections open, as in a switchover.
	first.Exec(`ALTER SYSTEM SET default_transaction_read_only = on`)
	first.Exec(`SELECT pg_reload_conf()`)
	dbtest.Eventually(t, "the running process writes to the second host", func() bool {
		return storetest.Renew(t, running) == nil && second.Number(`SELECT count(*) FROM gateways`) == 1
	})

	dbtest.Check(t, metadata.Migrate(t.Context(), both))
	dbtest.Check(t, storetest.Renew(t, storetest.OpenIdle(t, both)))

	// The command that abandons a segment writes through an operator's store, so it must find the primary too.
	operator, err := metadata.OpenForOperator(t.Context(), both)
	dbtest.Check(t, err)
	defer operator.Close()
	dbtest.Check(t, operator.Leases.Release(t.Context(), 1))

	onStandby, err := metadata.OpenForOperator(t.Context(), metadata.Config{URL: first.URL})
	dbtest.Check(t, err)
	onStandby.Close()
}
