package pg_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/storetest"
)

// openCounted opens an idle store, and counts the connections that it tries to open from then on.
func openCounted(db *dbtest.Database) (*metadata.Store, *atomic.Int64) {
	proxy := netfault.New(db, pgtest.Addr(db.URL))
	s := storetest.OpenIdle(db, metadata.Config{URL: pgtest.Via(db.URL, proxy.Addr())})
	var sessions atomic.Int64
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if toServer && bytes.Contains(data, []byte("application_name\x00silt")) {
			sessions.Add(1)
		}
		return netfault.Forward
	})
	return s, &sessions
}

func openPool(t *testing.T, url string) *pg.Pool {
	pool, err := pg.Connect(t.Context(), pg.Config{URL: url, Logger: slog.New(slog.DiscardHandler)})
	dbtest.Check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// openWithOneConnection returns a pool that has one connection, and to which Postgres refuses a second.
func openWithOneConnection(t *testing.T) *pg.Pool {
	db, role := dbtest.NewOwned(t)
	pool := openPool(t, db.URL)
	role.Limit(1)
	role.Disconnect()
	dbtest.Eventually(t, "a transaction commits on a new connection", func() bool {
		return pool.Control.Transact(t.Context(), func(*pg.Pipeline) error { return nil }) == nil && pool.Connections() == 1
	})
	return pool
}

func TestCommitsHaveFirstCallOnTheLastConnection(t *testing.T) {
	pool := openWithOneConnection(t)
	pool.SetHeadStart(time.Hour) // With so long a head start, the order does not depend on when the callers arrive.
	byPriority := []*pg.Share{pool.Commits, pool.Control, pool.GroupWrites, pool.Work}
	served := make(chan int, len(byPriority))
	var wg sync.WaitGroup
	dbtest.Check(t, pool.Work.With(t.Context(), func(*pgxpool.Conn) error {
		for _, from := range []*pg.Share{pool.Work, pool.GroupWrites, pool.Control, pool.Commits} {
			wg.Go(func() {
				if err := from.With(t.Context(), func(*pgxpool.Conn) error { served <- slices.Index(byPriority, from); return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		dbtest.Eventually(t, "all four wait", func() bool { return pool.Waiting() == len(byPriority) })
		return nil
	}))
	wg.Wait()
	close(served)
	var order []int
	for u := range served {
		order = append(order, u)
	}
	dbtest.WantEqual(t, "the order", order, []int{0, 1, 2, 3})
}

func TestSteadyCommitsOnTheLastConnectionStarveNoOtherUse(t *testing.T) {
	pool := openWithOneConnection(t)
	ctx, stop := context.WithCancel(t.Context())
	var lanes sync.WaitGroup
	defer lanes.Wait()
	defer stop()

	// Each lane keeps the only connection until the other lane and the test are both waiting for it, so it is never free.
	for range pool.Commits.Limit() {
		lanes.Go(func() {
			for ctx.Err() == nil {
				_ = pool.Commits.With(ctx, func(*pgxpool.Conn) error {
					for pool.Waiting() < 2 && ctx.Err() == nil {
						pause.For(ctx, time.Millisecond)
					}
					return nil
				})
			}
		})
	}
	for _, from := range []*pg.Share{pool.Control, pool.GroupWrites, pool.Work} {
		dbtest.Eventually(t, "one lane waits for the other", func() bool { return pool.Waiting() == 1 })
		dbtest.Check(t, from.With(ctx, func(*pgxpool.Conn) error { return nil }))
	}
}

func TestEveryUseCanHoldItsShareAtOnce(t *testing.T) {
	pool := openPool(t, dbtest.New(t).URL)
	var holding, done sync.WaitGroup
	holding.Add(pg.MaxConnections)
	for _, from := range []*pg.Share{pool.Commits, pool.Control, pool.GroupWrites, pool.Work} {
		for range from.Limit() {
			done.Go(func() {
				if err := from.With(t.Context(), func(*pgxpool.Conn) error { holding.Done(); holding.Wait(); return nil }); err != nil {
					holding.Done()
					t.Error(err)
				}
			})
		}
	}
	done.Wait()
}

func TestAFullDiskCostsNoSessions(t *testing.T) {
	db := dbtest.New(t)
	s, sessions := openCounted(db)
	db.Exec(`CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_space BEFORE INSERT ON gateways EXECUTE FUNCTION no_space()`)
	for range 20 {
		if storetest.Renew(t, s) == nil {
			t.Fatal("a write succeeded on a full disk")
		}
	}
	db.Exec(`DROP TRIGGER no_space ON gateways`)
	dbtest.Check(t, storetest.Renew(t, s))
	dbtest.WantEqual(t, "new sessions", sessions.Load(), 0)
}

func TestCallersShareTheAttemptsToReachAPostgresThatRefusesThem(t *testing.T) {
	const callers, tries = 8, 5
	db, role := dbtest.NewOwned(t)
	s, sessions := openCounted(db)
	role.Limit(0)
	role.Disconnect()
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range tries {
				if _, err := s.Reports.IndexedBytes(t.Context()); !errors.Is(err, metadata.ErrUnavailable) {
					t.Errorf("got %v, want ErrUnavailable", err)
				}
			}
		})
	}
	wg.Wait()
	if n := sessions.Load(); n > callers*tries/2 {
		t.Errorf("%d calls asked for %d sessions", callers*tries, n)
	}
	role.Limit(-1)
	_, err := s.Reports.IndexedBytes(t.Context())
	dbtest.Check(t, err)
}
