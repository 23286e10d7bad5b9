package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// RoundTripTimeout outlasts a wait for a stalled process's locks, which ends after a LeaseTerm.
const RoundTripTimeout = 8 * time.Second

// Under a stricter level, a read that follows a lock would miss what the lock's last holder wrote.
const begin = `BEGIN ISOLATION LEVEL READ COMMITTED`

// The settings last for one transaction, because a pooler keeps no session. The planner is left only
// index probes and nested loops: plans are cached, and one made while a table was tiny must suit it when it is huge.
// A commit that waits for neither the disk nor the synchronous standby could be lost after it was acknowledged.
const Configure = `
SELECT set_config('enable_seqscan', 'off', true),
       set_config('enable_bitmapscan', 'off', true),
       set_config('enable_hashjoin', 'off', true),
       set_config('enable_mergejoin', 'off', true),
       set_config('jit', 'off', true),
       set_config('plan_cache_mode', 'force_generic_plan', true),
       set_config('statement_timeout', '8s', true),
       set_config('idle_in_transaction_session_timeout', '5s', true),
       CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) END`

// Joins to unnest are safe only if they are planned for the tables as they are now, which suits rare and large statements.
const PlanAfresh = `SELECT set_config('plan_cache_mode', 'force_custom_plan', true)`

// A session sends queued statements in one round trip.
type Pipeline struct {
	// A transaction has a connection. Any other session borrows one from a share for each round trip.
	conn  *pgxpool.Conn
	share *Share
	batch *pgx.Batch
}

// read returns a session in which each round trip is a transaction of its own.
func (s *Share) Pipeline() *Pipeline { return &Pipeline{share: s} }

// Empty reports whether nothing is queued.
func (p *Pipeline) Empty() bool { return p.batch == nil }

func (p *Pipeline) Queue(sql string, args ...any) *pgx.QueuedQuery {
	if p.batch == nil {
		p.batch = &pgx.Batch{}
		if p.conn == nil {
			p.batch.Queue(Configure)
		}
	}
	return p.batch.Queue(sql, args...)
}

func (p *Pipeline) roundTrip(ctx context.Context) error {
	if p.batch == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	batch := p.batch
	p.batch = nil
	send := func(conn *pgxpool.Conn) error { return conn.SendBatch(ctx, batch).Close() }
	if p.conn != nil {
		return send(p.conn)
	}
	return p.share.With(ctx, send)
}

func (p *Pipeline) Send(ctx context.Context) error {
	err := p.roundTrip(ctx)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// transact runs fn in a transaction. What fn leaves queued is sent with the COMMIT, in one round trip.
func (s *Share) Transact(ctx context.Context, fn func(*Pipeline) error) error {
	return s.transactAs(ctx, begin, fn)
}

// snapshot runs fn in a transaction whose reads are all of one moment.
func (s *Share) Snapshot(ctx context.Context, fn func(*Pipeline) error) error {
	return s.transactAs(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`, fn)
}

func (s *Share) transactAs(ctx context.Context, begin string, fn func(*Pipeline) error) error {
	return s.With(ctx, func(conn *pgxpool.Conn) error {
		tx := &Pipeline{conn: conn}
		tx.Queue(begin)
		tx.Queue(Configure)
		err := fn(tx)
		if err == nil {
			err = tx.commit(ctx)
		}
		if err != nil {
			// A statement that fails keeps the COMMIT behind it from running, so that needs a rollback too.
			// If this fails, the pool closes the connection, which also rolls back but costs Postgres a new session.
			rollback := &Pipeline{conn: conn}
			rollback.Queue("ROLLBACK")
			_ = rollback.roundTrip(ctx)
		}
		return err
	})
}

func (p *Pipeline) commit(ctx context.Context) error {
	p.Queue("COMMIT")
	if err := p.roundTrip(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return nil
}

// ScanRow stores a statement's only row in dest.
func ScanRow(q *pgx.QueuedQuery, dest ...any) {
	q.QueryRow(func(row pgx.Row) error { return row.Scan(dest...) })
}

// EachRow stores each of a statement's rows in dest, and calls fn after each.
func EachRow(q *pgx.QueuedQuery, dest []any, fn func() error) {
	q.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, fn)
		return err
	})
}

// UpdateOne runs a statement that returns one value, in a transaction of its own, and stores that value in result.
// It fails with ErrConflict if the statement returns no row.
func (s *Share) UpdateOne(ctx context.Context, result any, sql string, args ...any) error {
	outcome := ErrConflict
	err := s.Transact(ctx, func(tx *Pipeline) error {
		EachRow(tx.Queue(sql, args...), []any{result}, func() error {
			outcome = nil
			return nil
		})
		return nil
	})
	return cmp.Or(err, outcome)
}

const selectClock = `SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint`

// QueueClock queues a read of Postgres's clock, in milliseconds since the epoch.
func QueueClock(db *Pipeline, now *int64) { ScanRow(db.Queue(selectClock), now) }
