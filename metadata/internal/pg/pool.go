package pg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/silt/silt/metadata/internal/redo"
)

// A use is what a connection is wanted for. All callers wait in one line, in which each use in this list has a headStart on the
// next. It is only a head start because, if commits always went first, steady commits on a process's only connection would starve
// its lease, its groups and its reads.
type use int

const (
	forCommits use = iota
	forControl     // Leases, refreshes and other short calls that must not wait behind long work.
	forGroups
	forWork
	uses
)

// connectionsFor is the most connections that each use may hold at once, so that no use can starve another. Commits have one for
// each of the segmenter's two lanes.
var connectionsFor = [uses]int64{forCommits: 2, forControl: 4, forGroups: 1, forWork: 9}

const (
	maxConnections = 16 // The sum of connectionsFor.
	headStart      = 150 * time.Millisecond
	// After a failure to connect, the pause before the next attempt doubles from the first of these to the second.
	minConnectPause, maxConnectPause = 25 * time.Millisecond, 500 * time.Millisecond

	pingAfter, pingTimeout = time.Second, time.Second
	lastUsed               = "last used" // A key in a connection's custom data.
)

// idleOnly marks the context of an Acquire that may only take an idle connection. Its caller holds the Pool's lock, and must not
// wait for a new connection to open.
type idleOnly struct{}

var errNoneIdle = errors.New("no connection is idle")

// A Pool is all of one process's connections to Postgres. While Postgres refuses it more, every use takes turns on those that it
// has. So a gateway that can renew its lease can also commit, and one that has no connection loses its lease and leaves the routes.
//
// pgxpool alone would fail each caller whose new connection is refused, even while other connections are about to be free. Here a
// caller only ever takes an idle connection, and new ones are opened in the background.
type Pool struct {
	Commits, Control, GroupWrites, Work *Share
	// Keeper remembers the transactions that draw a stamp. It may be nil, and must be set before the first of them.
	Keeper *redo.Keeper

	*connections
	gate      *gate
	rehearsal *rehearsal // See Rehearse.
}

// connections is what a Pool has in common with those that Unchecked makes of it.
type connections struct {
	conns     *pgxpool.Pool
	Log       *slog.Logger
	complain  rate.Sometimes
	headStart time.Duration
	clock     clock

	changed Broadcast // Signalled when a waiting caller may be able to go on.
	openers sync.WaitGroup

	mu       sync.Mutex
	line     []time.Time // The rank of each waiting caller, sorted. See awaitIdle.
	opening  int
	failure  error // The last failure to connect.
	failedAt time.Time
	pause    time.Duration
	// failedAttempt is when the latest attempt that has failed was started. Postgres may have come back since.
	failedAttempt time.Time
}

// A Share is the part of a Pool that one use may hold.
type Share struct {
	pool   *Pool
	use    use
	tokens *semaphore.Weighted
}

func (p *Pool) share(u use) *Share {
	return &Share{pool: p, use: u, tokens: semaphore.NewWeighted(connectionsFor[u])}
}

// With lends fn a connection. It fails with ErrUnavailable if it gets none within a RoundTripTimeout.
func (s *Share) With(ctx context.Context, fn func(*pgxpool.Conn) error) error {
	if r := s.pool.rehearsal; r != nil {
		return r.with(ctx, fn)
	}
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	if err := s.tokens.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer s.tokens.Release(1)
	conn, err := s.pool.acquire(ctx, s.use)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer s.pool.release(conn)
	return fn(conn)
}

func (p *Pool) acquire(ctx context.Context, u use) (*pgxpool.Conn, error) {
	for began := time.Now(); ; {
		conn, err := p.awaitIdle(ctx, u, began)
		if err != nil || isAlive(ctx, conn) {
			return conn, err
		}
		p.release(conn)
	}
}

// isAlive pings a connection that has not been used lately. If the ping fails, the connection is closed.
func isAlive(ctx context.Context, conn *pgxpool.Conn) bool {
	if used, _ := conn.Conn().PgConn().CustomData()[lastUsed].(time.Time); time.Since(used) < pingAfter {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if conn.Ping(ctx) != nil {
		_ = conn.Conn().Close(ctx) // It is closed even if the goodbye cannot be sent.
	}
	return !conn.Conn().IsClosed()
}

func (p *Pool) release(conn *pgxpool.Conn) {
	conn.Conn().PgConn().CustomData()[lastUsed] = time.Now()
	conn.Release()
	p.changed.Signal()
}

// awaitIdle waits in line and takes an idle connection. The caller's rank in the line is the time at which it began to wait, plus a
// headStart for each use that comes before its own. It gives up before ctx ends only if the pool has no connection at all, and an
// attempt to open one has failed that started after the caller began to wait.
func (p *Pool) awaitIdle(ctx context.Context, u use, began time.Time) (*pgxpool.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rank := began.Add(time.Duration(u) * p.headStart)
	p.line = slices.Insert(p.line, p.ahead(rank), rank)
	defer func() {
		i := p.ahead(rank)
		p.line = slices.Delete(p.line, i, i+1)
		p.changed.Signal()
	}()
	for {
		changed, stat := p.changed.Next(), p.conns.Stat()
		idle := int(stat.IdleConns())
		var failure error
		if p.failedAt.After(began) {
			failure = p.failure
		}
		switch {
		case ctx.Err() != nil:
			return nil, errors.Join(ctx.Err(), failure)
		case idle > p.ahead(rank):
			// This fails if the connection has just gone, as at the end of its lifetime.
			if conn, err := p.conns.Acquire(context.WithValue(ctx, idleOnly{}, true)); err == nil {
				return conn, nil
			}
		case p.failedAttempt.After(began) && established(stat) == 0:
			return nil, failure
		default:
			p.openIfDue(len(p.line) - idle)
		}

		p.mu.Unlock()
		select {
		case <-changed:
		// Check again soon: the pause between attempts may be over, or pgxpool may have freed a connection itself.
		case <-time.After(minConnectPause):
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

// Connections returns how many connections are open.
func (p *Pool) Connections() int { return established(p.conns.Stat()) }

func established(stat *pgxpool.Stat) int { return int(stat.TotalConns() - stat.ConstructingConns()) }

// ahead counts the callers that come before a rank in the line.
func (p *Pool) ahead(rank time.Time) int {
	n, _ := slices.BinarySearchFunc(p.line, rank, time.Time.Compare)
	return n
}

// openIfDue starts to open a connection if fewer than lacking are being opened. While attempts fail, it makes one at a time and
// pauses between them. The caller holds the lock.
func (p *Pool) openIfDue(lacking int) {
	if p.failing() {
		lacking = 1
	}
	if p.opening >= lacking || time.Since(p.failedAt) < p.pause {
		return
	}
	p.opening++
	started := time.Now()
	p.openers.Go(func() {
		// connectTimeout bounds this, and closing the pool ends it.
		conn, err := p.conns.Acquire(context.Background())
		if err == nil {
			p.release(conn)
		} else {
			p.failed(started, err)
		}
		p.update(func() { p.opening-- })
	})
}

func (p *Pool) failing() bool { return time.Since(p.failedAt) < 2*maxConnectPause }

// failed records a failure to connect. It logs the failure only if other connections are open, because no caller then gets an error.
// In an outage the callers fail, and they log it.
func (p *Pool) failed(started time.Time, err error) {
	err = connectError{err}
	p.backOff(err)
	p.update(func() {
		if started.After(p.failedAttempt) {
			p.failedAttempt = started
		}
	})
	if p.Connections() > 0 {
		p.complain.Do(func() {
			p.Log.Warn("cannot open another connection to postgres; taking turns on those that are open", "err", err)
		})
	}
}

func (p *Pool) backOff(cause error) {
	p.update(func() {
		if !p.failing() {
			p.pause = 0
		}
		p.failure, p.failedAt = cause, time.Now()
		p.pause = min(max(2*p.pause, minConnectPause), maxConnectPause)
	})
}

func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Signal()
}

// Close closes the connections. It waits for those that are lent to be returned.
func (p *Pool) Close() {
	p.conns.Close()
	p.openers.Wait()
}
