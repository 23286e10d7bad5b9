package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/silt/silt/metadata/internal/redo"
)

// RoundTripTimeout bounds each round trip. It is long enough to wait for a stalled process's locks, which are freed after a
// LeaseTerm.
const RoundTripTimeout = 8 * time.Second

// Under a stricter isolation level, a read that follows a lock would miss what the transaction that had the lock before wrote.
const begin = `BEGIN ISOLATION LEVEL READ COMMITTED`

// Configure is the first statement of every transaction. Its settings last for that transaction only, because a connection pooler
// may run the next one on another connection.
//
// It leaves the planner only index probes and nested loops, because plans are cached, and a plan that was made while a table was
// tiny must still suit it when it is huge. It also turns synchronous_commit on if it is off or local, because a commit that does not
// wait for the disk and the synchronous standby could be lost after it was acknowledged.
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

// PlanAfresh makes the rest of a transaction plan each statement for the tables as they are now. A plain join to unnest needs that,
// since a cached plan for it could read a whole table. Planning takes time, so this suits statements that are rare and large.
const PlanAfresh = `SELECT set_config('plan_cache_mode', 'force_custom_plan', true)`

// A Pipeline queues statements, and sends them together in one round trip.
type Pipeline struct {
	// A transaction's Pipeline has its own connection. Any other Pipeline borrows one from its share for each round trip.
	conn  *pgxpool.Conn
	share *Share
	batch *pgx.Batch
	sent  bool // A round trip has been tried.
	// checkAt is the place in the batch before which the pass is to be checked. It is 0 if this round trip needs no check.
	checkAt  int
	mayWrite bool
	pass     *Pass         // If set, it is shown in place of the Pool's.
	timeout  time.Duration // For each round trip, if it is not to be RoundTripTimeout.

	draft                *redo.Draft
	stamped, remembering bool
	presumption          *presumption
}

// Pipeline returns a Pipeline for reads, in which each round trip is a transaction of its own.
func (s *Share) Pipeline() *Pipeline { return &Pipeline{share: s} }

// Empty reports whether nothing is queued.
func (p *Pipeline) Empty() bool { return p.batch == nil }

// Queue adds a statement to the next round trip. Pass the result to ScanRow or EachRow to read the statement's rows.
func (p *Pipeline) Queue(sql string, args ...any) *pgx.QueuedQuery {
	if p.batch == nil {
		p.batch = &pgx.Batch{}
		if p.conn == nil {
			p.batch.Queue(Configure)
			p.checkAt = p.batch.Len()
		}
	}
	if p.remembering {
		p.Draft().Add(sql, args...)
	}
	return p.batch.Queue(sql, args...)
}

func (p *Pipeline) roundTrip(ctx context.Context) error {
	if p.batch == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(p.timeout, RoundTripTimeout))
	defer cancel()
	batch, checkAt := p.batch, p.checkAt
	p.batch, p.checkAt, p.sent = nil, 0, true
	if p.Presuming() {
		keepPreparedIfMistaken(batch)
	}
	send := func(conn *pgxpool.Conn) error { return conn.SendBatch(ctx, batch).Close() }
	if checkAt > 0 {
		send = p.withCheck(ctx, batch, checkAt, send)
	}
	if p.conn != nil {
		return send(p.conn)
	}
	return p.share.With(ctx, send)
}

// withCheck adds the check of the pass to a batch, if there is a pass to show. It returns a send that recognises a refusal.
func (p *Pipeline) withCheck(ctx context.Context, batch *pgx.Batch, at int, send func(*pgxpool.Conn) error) func(*pgxpool.Conn) error {
	gate := p.share.pool.gate
	pass, checked := gate.passFor(ctx, p.mayWrite)
	if !checked {
		return send
	}
	if p.pass != nil {
		pass = *p.pass
	}
	passed := false
	check := &pgx.QueuedQuery{SQL: checkPass, Arguments: []any{pass}}
	check.Exec(func(pgconn.CommandTag) error {
		passed = true
		return nil
	})
	batch.QueuedQueries = slices.Insert(batch.QueuedQueries, at, check)
	return func(conn *pgxpool.Conn) error {
		err := send(conn)
		if err != nil && !passed {
			return gate.refusal(err)
		}
		return err
	}
}

// fixPass makes the transaction show the pass that is current now.
func (p *Pipeline) fixPass(ctx context.Context) {
	if pass, checked := p.share.pool.gate.passFor(ctx, p.mayWrite); checked {
		p.pass = &pass
	}
}

// Send sends the queued statements and reads their rows. Every error that it returns wraps ErrUnavailable, except in a presumed
// transaction, where it always fails with ErrMustRead.
func (p *Pipeline) Send(ctx context.Context) error {
	if p.Presuming() {
		return ErrMustRead
	}
	err := p.roundTrip(ctx)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// Transact runs fn in a transaction, which it rolls back if fn fails. The statements that fn leaves queued are sent with the COMMIT,
// in one round trip. If that round trip fails, the error wraps ErrUnknown, unless it is ErrClosed.
func (s *Share) Transact(ctx context.Context, fn func(*Pipeline) error) error {
	return s.transactAs(ctx, begin, fn)
}

// Snapshot runs fn in a read-only transaction, whose reads all see the database as of one moment.
func (s *Share) Snapshot(ctx context.Context, fn func(*Pipeline) error) error {
	return s.transactAs(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`, fn)
}

func (s *Share) transactAs(ctx context.Context, opening string, fn func(*Pipeline) error) error {
	if r := s.pool.rehearsal; r != nil {
		return r.transact(ctx, s, fn)
	}
	return s.With(ctx, func(conn *pgxpool.Conn) error {
		tx := &Pipeline{conn: conn, share: s, mayWrite: opening == begin}
		tx.Queue(opening)
		tx.Queue(Configure)
		tx.checkAt = tx.batch.Len()
		accounts := s.pool.Keeper.Accounts()
		err := fn(tx)
		if err == nil {
			err = tx.commitAndRemember(ctx, s.pool.Keeper, accounts)
		}
		if err != nil && tx.sent {
			// When a statement fails, the COMMIT that was queued behind it does not run, so a failed commit needs a rollback too. If
			// the rollback fails, the pool closes the connection. That also rolls back, but Postgres then has to start a new
			// backend.
			rollback := &Pipeline{conn: conn}
			rollback.Queue("ROLLBACK")
			_ = rollback.roundTrip(ctx)
		}
		return err
	})
}

func (p *Pipeline) commit(ctx context.Context) error {
	p.Queue("COMMIT")
	err := p.roundTrip(ctx)
	if isMistake(err) {
		return errMistaken
	}
	if err != nil && !errors.Is(err, ErrClosed) {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return err
}

// ScanRow arranges for a statement's only row to be stored in dest when the statement is sent.
func ScanRow(q *pgx.QueuedQuery, dest ...any) {
	q.QueryRow(func(row pgx.Row) error { return row.Scan(dest...) })
}

// EachRow arranges that, when a statement is sent, each of its rows in turn is stored in dest and fn is called.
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
