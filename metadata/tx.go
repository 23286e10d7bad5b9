package metadata

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// roundTripTimeout outlasts a wait for a stalled process's locks, which ends after a LeaseTerm.
const roundTripTimeout = 8 * time.Second

// Under a stricter level, a read that follows a lock would miss what the lock's last holder wrote.
const begin = `BEGIN ISOLATION LEVEL READ COMMITTED`

// The settings last for one transaction, because a pooler keeps no session. The planner is left only
// index probes and nested loops: plans are cached, and one made while a table was tiny must suit it when it is huge.
// A commit that waits for neither the disk nor the synchronous standby could be lost after it was acknowledged.
const configure = `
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
const planAfresh = `SELECT set_config('plan_cache_mode', 'force_custom_plan', true)`

// A session sends queued statements in one round trip.
type session struct {
	// A transaction has a connection. Any other session borrows one from a share for each round trip.
	conn  *pgxpool.Conn
	share *share
	batch *pgx.Batch
}

// read returns a session in which each round trip is a transaction of its own.
func read(from *share) *session { return &session{share: from} }

func (s *session) queue(sql string, args ...any) *pgx.QueuedQuery {
	if s.batch == nil {
		s.batch = &pgx.Batch{}
		if s.conn == nil {
			s.batch.Queue(configure)
		}
	}
	return s.batch.Queue(sql, args...)
}

func (s *session) roundTrip(ctx context.Context) error {
	if s.batch == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, roundTripTimeout)
	defer cancel()
	batch := s.batch
	s.batch = nil
	send := func(conn *pgxpool.Conn) error { return conn.SendBatch(ctx, batch).Close() }
	if s.conn != nil {
		return send(s.conn)
	}
	return s.share.with(ctx, send)
}

func (s *session) send(ctx context.Context) error {
	err := s.roundTrip(ctx)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// transact runs fn in a transaction. What fn leaves queued is sent with the COMMIT, in one round trip.
func transact(ctx context.Context, from *share, fn func(*session) error) error {
	return transactAs(ctx, from, begin, fn)
}

// snapshot runs fn in a transaction whose reads are all of one moment.
func snapshot(ctx context.Context, from *share, fn func(*session) error) error {
	return transactAs(ctx, from, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`, fn)
}

func transactAs(ctx context.Context, from *share, begin string, fn func(*session) error) error {
	return from.with(ctx, func(conn *pgxpool.Conn) error {
		tx := &session{conn: conn}
		tx.queue(begin)
		tx.queue(configure)
		err := fn(tx)
		if err == nil {
			err = tx.commit(ctx)
		}
		if err != nil {
			// A statement that fails keeps the COMMIT behind it from running, so that needs a rollback too.
			// If this fails, the pool closes the connection, which also rolls back but costs Postgres a new session.
			rollback := &session{conn: conn}
			rollback.queue("ROLLBACK")
			_ = rollback.roundTrip(ctx)
		}
		return err
	})
}

func (s *session) commit(ctx context.Context) error {
	s.queue("COMMIT")
	if err := s.roundTrip(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return nil
}

// scanRow stores a statement's only row in dest.
func scanRow(q *pgx.QueuedQuery, dest ...any) {
	q.QueryRow(func(row pgx.Row) error { return row.Scan(dest...) })
}

// eachRow stores each of a statement's rows in dest, and calls fn after each.
func eachRow(q *pgx.QueuedQuery, dest []any, fn func() error) {
	q.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, fn)
		return err
	})
}

// idle_in_transaction_session_timeout misses a process that stalls half way through sending a pipeline.
// Only backends that wait for their client are ended: one that waits for the standby must be left to finish.
const endStalledBackends = `
WITH blockers AS MATERIALIZED (
    SELECT unnest(pg_blocking_pids(pid)) AS pid FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock' AND query_start < now() - $1::interval
), stalled AS MATERIALIZED (
    SELECT pid FROM pg_stat_activity
    WHERE pid = ANY (ARRAY(SELECT pid FROM blockers)) AND application_name = 'silt'
      AND wait_event IN ('ClientRead', 'ClientWrite') AND xact_start < now() - $1::interval
      AND query_start < now() - $1::interval / 2
)
SELECT pid FROM stalled WHERE pg_terminate_backend(pid)`

// endStalled frees the locks of any process that has kept another waiting for a lease term.
func (s *Store) endStalled(ctx context.Context) error {
	var pid int32
	db := read(s.control)
	eachRow(db.queue(endStalledBackends, LeaseTerm), []any{&pid}, func() error {
		s.log.Warn("ended a stalled process's transaction", "backend", pid)
		return nil
	})
	return db.send(ctx)
}
