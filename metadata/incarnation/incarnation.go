// Package incarnation keeps processes off a database that may have lost commits.
//
// An incarnation is one unbroken life of the database. One row says which it is, whether the database is open, and on which server
// that was decided. It also holds a random pass, which every transaction of a gateway or a compactor must show. So when Postgres is
// restarted or replaced, all of them fail until a roll call has opened the database again, under a new pass. Package heal holds
// the roll call.
//
// Its API may change.
package incarnation

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/metadata/internal/pg"
)

// ErrNoSchema means that the database is empty, is older than this release, or is being loaded from a dump.
var ErrNoSchema = errors.New("the database does not have Silt's whole schema")

// A State says whether the database is open, and if not, why.
type State string

// The states.
const (
	Open       State = "open"
	Calling    State = "calling"    // The gateways are looking for their newest commits in it.
	Collecting State = "collecting" // Commits may be missing, and the gateways are depositing what they remember.
	Healing    State = "healing"    // One gateway is rolling it forward.
	Restoring  State = "restoring"  // `silt restore` is rolling it forward.
	Behind     State = "behind"     // Another database has written to the archive. Only `silt restore` opens it again.
)

const (
	thisDatabase = `(SELECT oid FROM pg_database WHERE datname = current_database())`
	sameCopy     = `(written_by = incarnation.xmin AND database_oid = ` + thisDatabase + `)`
	// fits is true if the row is still where it was written. The function check_pass tests the same.
	fits = `(started_at = pg_postmaster_start_time() AND ` + sameCopy + `)`
	// wasReplaced is true if more has happened to the database than a restart.
	wasReplaced = `(NOT ` + fits + ` AND NOT (` + sameCopy + ` AND coalesce(lineage = server_lineage(), false)))`
	// stamp makes the row fit. Every update of the row includes it, so each must first consider whether the row fitted.
	stamp = `started_at = pg_postmaster_start_time(), lineage = server_lineage(), database_oid = ` + thisDatabase + `,
    written_by = pg_current_xact_id()::xid`
)

const selectIncarnation = `
SELECT recovered_at, roll, state, pass, last_pass, ` + fits + `, replaced, held_until > now(),
       now() - greatest(closed_at, now() - interval '1 day'), (SELECT id FROM cluster WHERE one),
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = 'roll_call'::regclass AND contype = 'f')
FROM incarnation WHERE one`

const markBehind = `UPDATE incarnation SET state = 'behind', pass = $1, closed_at = now(), ` + stamp + ` WHERE one AND state = 'open'`

// awaitOldPass waits for every transaction that has shown a pass, and refuses new ones until its own transaction ends.
const awaitOldPass = `SELECT pg_advisory_xact_lock(hashtext('silt pass'))`

// A Status is the incarnation's row as it was read at one moment.
type Status struct {
	RecoveredAt int64 // When the latest healing or restore ended, in milliseconds, or 0 if there was none.
	Roll        int64 // The id of the latest roll call.
	Cluster     [16]byte
	State       State
	// Fits is false if Postgres was restarted, or the database was copied or put back, since the row was written.
	Fits bool
	// Replaced says that the last closing had a graver cause than a restart, so that commits may have been lost.
	Replaced  bool
	Held      bool          // A process has a live lease to heal or restore.
	ClosedFor time.Duration // The time since the last closing, but at most a day.

	pass, lastPass pg.Pass
}

// Serving reports whether processes may use the database.
func (st Status) Serving() bool { return st.State == Open && st.Fits }

// Is reports whether the database has stayed in the same hands between two readings.
func (st Status) Is(other Status) bool { return st.pass == other.pass }

// Follows reports whether the database has been closed exactly once since an earlier reading, at which it was open.
func (st Status) Follows(earlier Status) bool { return st.lastPass == earlier.pass }

// LastID returns the id of the incarnation that the latest closing ended.
func (st Status) LastID() int64 { return int64(st.lastPass) }

// Admit returns a context under which any store's transactions run for as long as the database stays in the same hands as at this
// reading, even if it is closed.
func (st Status) Admit(ctx context.Context) context.Context { return pg.WithPass(ctx, st.pass) }

// A Store reads and changes the incarnation. It works on a closed database too.
type Store struct {
	checked, pool *pg.Pool
	entered       atomic.Pointer[Status]
}

// New returns a Store that decides which pass the pool's transactions show.
func New(pool *pg.Pool) *Store { return &Store{checked: pool, pool: pool.Unchecked()} }

// Read returns the incarnation's row.
func (s *Store) Read(ctx context.Context) (st Status, err error) {
	var whole bool
	db := s.pool.Control.Pipeline()
	dest := []any{
		&st.RecoveredAt, &st.Roll, &st.State, &st.pass, &st.lastPass, &st.Fits, &st.Replaced, &st.Held, &st.ClosedFor, &st.Cluster, &whole,
	}
	pg.EachRow(db.Queue(selectIncarnation), dest, func() error { return nil })
	err = db.Send(ctx)
	// Class 42 has the errors about missing tables and functions.
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code[:2] == "42" {
		return st, fmt.Errorf("%w: %w", ErrNoSchema, failure)
	}
	if err == nil && !whole {
		return st, ErrNoSchema
	}
	return st, err
}

// Enter makes this process's transactions show the pass of an open database.
func (s *Store) Enter(st Status) {
	s.entered.Store(&st)
	s.checked.SetPass(st.pass)
}

// Leave keeps this process's transactions from succeeding in any database, until Enter is called. An old primary may still be
// running, and would go on accepting the old pass on the connections that are open to it.
func (s *Store) Leave() { s.checked.VoidPass() }

// Entered returns what Enter was last given. On a store for recovery, that is the closed database that it recovers, or the zero
// Status before a recovery has begun.
func (s *Store) Entered() Status {
	if st := s.entered.Load(); st != nil {
		return *st
	}
	return Status{}
}

// ID returns the id of the incarnation that this process is in. It makes no query. The id changes after every restart of Postgres.
func (s *Store) ID() int64 { return int64(s.Entered().pass) }

// Refused returns a channel that is closed when the database next refuses one of this process's transactions.
func (s *Store) Refused() <-chan struct{} { return s.checked.Refused() }

// MarkBehind closes an open database for good, because another database has written to the archive. Its gateways and compactors
// then stop. It fails with ErrClosed if the database is no longer in the incarnation that this process knows.
func (s *Store) MarkBehind(ctx context.Context) error {
	return s.checked.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		QueueBehind(tx)
		return nil
	})
}

// QueueBehind queues what MarkBehind does.
func QueueBehind(tx *pg.Pipeline) { tx.Queue(markBehind, newPass()) }

func newPass() pg.Pass { return pg.Pass(1 + rand.Int64N(math.MaxInt64)) }

// change runs an update of the row that returns true, and fails with ErrConflict if it changed nothing. Otherwise it lets then
// queue the rest of the transaction.
func (s *Store) change(ctx context.Context, then func(*pg.Pipeline), sql string, args ...any) error {
	return s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		var changed bool
		pg.EachRow(tx.Queue(sql, args...), []any{&changed}, func() error { return nil })
		if err := tx.Send(ctx); err != nil {
			return err
		}
		if !changed {
			return fmt.Errorf("%w: the database has changed hands", pg.ErrConflict)
		}
		if then != nil {
			then(tx)
		}
		return nil
	})
}
