package metadata

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
)

// newOwnedDatabase is newDatabase for tests that change the role under which processes connect.
func newOwnedDatabase(t *testing.T) (*database, *pgtest.Role) {
	t.Parallel()
	role := pgtest.NewRole(t)
	check(t, Migrate(t.Context(), Config{URL: role.URL}))
	db := &database{TB: t, url: role.SuperuserURL}
	db.conn = db.connect()
	db.url = role.URL
	return db, role
}

// openIdle returns a store that uses Postgres only when the test calls it.
func openIdle(tb testing.TB, cfg Config) *Store {
	tb.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	s, err := Open(tb.Context(), cfg)
	check(tb, err)
	tb.Cleanup(s.Close)
	return s
}

// openCounted is openIdle, and counts the sessions that the store asks for from then on.
func (db *database) openCounted() (*Store, *atomic.Int64) {
	proxy := netfault.New(db, pgtest.Addr(db.url))
	s := openIdle(db, Config{URL: pgtest.Via(db.url, proxy.Addr())})
	var sessions atomic.Int64
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if toServer && bytes.Contains(data, []byte("application_name\x00silt")) {
			sessions.Add(1)
		}
		return netfault.Forward
	})
	return s, &sessions
}

func renew(tb testing.TB, s *Store) error {
	_, err := s.Leases(tb.Context(), &Lease{NodeID: 1, Holder: 1, Addresses: []string{"127.0.0.1:9092"}})
	return err
}

func TestAProcessThatCanRenewItsLeaseCanCommit(t *testing.T) {
	db, role := newOwnedDatabase(t)
	p := db.start()
	orders := p.newPartition()
	role.Limit(1)
	role.Disconnect()
	eventually(t, "the lease is renewed on a new connection", func() bool {
		return renew(t, p.Store) == nil && established(p.pool.conns.Stat()) == 1
	})

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, err := p.try(plain(orders))
			if err := errors.Join(err, p.fold(t.Context(), orders.Shard), renew(t, p.Store)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	wantEqual(t, "slices", len(p.slices(orders)), 8)
}

// openWithOneConnection is openIdle for a store that Postgres refuses a second connection.
func openWithOneConnection(t *testing.T) *Store {
	db, role := newOwnedDatabase(t)
	s := openIdle(t, Config{URL: db.url})
	role.Limit(1)
	role.Disconnect()
	eventually(t, "the lease is renewed on a new connection", func() bool {
		return renew(t, s) == nil && established(s.pool.conns.Stat()) == 1
	})
	return s
}

func (p *pool) waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.line)
}

func TestCommitsHaveFirstCallOnTheLastConnection(t *testing.T) {
	s := openWithOneConnection(t)
	s.pool.headStart = time.Hour // However slowly the callers arrive, none has waited for long.
	served := make(chan use, uses)
	var wg sync.WaitGroup
	check(t, s.work.with(t.Context(), func(*pgxpool.Conn) error {
		for _, from := range []*share{s.work, s.groupWrites, s.control, s.commits} {
			wg.Go(func() {
				if err := from.with(t.Context(), func(*pgxpool.Conn) error { served <- from.use; return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		eventually(t, "all four wait", func() bool { return s.pool.waiting() == int(uses) })
		return nil
	}))
	wg.Wait()
	close(served)
	var order []use
	for u := range served {
		order = append(order, u)
	}
	wantEqual(t, "the order", order, []use{forCommits, forControl, forGroups, forWork})
}

func TestSteadyCommitsOnTheLastConnectionStarveNoOtherUse(t *testing.T) {
	s := openWithOneConnection(t)
	ctx, stop := context.WithCancel(t.Context())
	var lanes sync.WaitGroup
	defer lanes.Wait()
	defer stop()

	// Each lane keeps the connection until the other lane and the test both wait for it, so it is never to spare.
	for range connectionsFor[forCommits] {
		lanes.Go(func() {
			for ctx.Err() == nil {
				_ = s.commits.with(ctx, func(*pgxpool.Conn) error {
					for s.pool.waiting() < 2 && ctx.Err() == nil {
						pause.For(ctx, time.Millisecond)
					}
					return nil
				})
			}
		})
	}
	for _, from := range []*share{s.control, s.groupWrites, s.work} {
		eventually(t, "one lane waits for the other", func() bool { return s.pool.waiting() == 1 })
		check(t, from.with(ctx, func(*pgxpool.Conn) error { return nil }))
	}
}

func TestEveryUseCanHoldItsShareAtOnce(t *testing.T) {
	s := openIdle(t, Config{URL: newDatabase(t).url})
	var holding, done sync.WaitGroup
	holding.Add(maxConnections)
	for _, from := range []*share{s.commits, s.control, s.groupWrites, s.work} {
		for range connectionsFor[from.use] {
			done.Go(func() {
				if err := from.with(t.Context(), func(*pgxpool.Conn) error { holding.Done(); holding.Wait(); return nil }); err != nil {
					holding.Done()
					t.Error(err)
				}
			})
		}
	}
	done.Wait()
}

func TestAFullDiskCostsNoSessions(t *testing.T) {
	db := newDatabase(t)
	s, sessions := db.openCounted()
	db.exec(`CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_space BEFORE INSERT ON gateways EXECUTE FUNCTION no_space()`)
	for range 20 {
		if renew(t, s) == nil {
			t.Fatal("a write succeeded on a full disk")
		}
	}
	db.exec(`DROP TRIGGER no_space ON gateways`)
	check(t, renew(t, s))
	wantEqual(t, "new sessions", sessions.Load(), 0)
}

func TestCallersShareTheAttemptsToReachAPostgresThatRefusesThem(t *testing.T) {
	const callers, tries = 8, 5
	db, role := newOwnedDatabase(t)
	s, sessions := db.openCounted()
	role.Limit(0)
	role.Disconnect()
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range tries {
				if _, err := s.IndexedBytes(t.Context()); !errors.Is(err, ErrUnavailable) {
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
	_, err := s.IndexedBytes(t.Context())
	check(t, err)
}
