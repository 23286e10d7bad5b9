package catalog

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"

	"github.com/silt/silt/metadata/internal/pg"
)

// maxProblemBytes bounds the text of a table's problem.
const maxProblemBytes = 2000

// A Lease is the right to write one table. Another process may take it once it has not been renewed for a LeaseTerm.
//
// It also ends when Postgres is restarted or replaced. Its holder may have read records whose commits were then lost, and which come
// back at other offsets. So read a table's records only after taking its lease, and drop them with it.
type Lease struct {
	Table [16]byte
	token int64
}

const takeLease = `
INSERT INTO iceberg_leases AS l (table_id, token, incarnation, expires_at)
SELECT id, $2, ` + thisIncarnation + `, now() + $3::interval FROM iceberg_tables WHERE id = $1 AND NOT dropped
ON CONFLICT (table_id) DO UPDATE SET token = excluded.token, incarnation = excluded.incarnation, expires_at = excluded.expires_at
WHERE l.expires_at <= now() OR l.incarnation <> excluded.incarnation
RETURNING true`

const isHeld = `table_id = $1 AND token = $2 AND incarnation = ` + thisIncarnation

const (
	renewLease = `
UPDATE iceberg_leases SET expires_at = now() + $3::interval
WHERE ` + isHeld + ` AND (SELECT NOT dropped FROM iceberg_tables WHERE id = $1) RETURNING true`
	releaseLease = `UPDATE iceberg_leases SET token = 0, expires_at = '-infinity' WHERE ` + isHeld
	noteProblem  = `UPDATE iceberg_leases SET problem = $3 WHERE ` + isHeld + ` RETURNING true`
)

// Take takes a table's lease, and returns the table as the last holder left it. It fails with ErrConflict if another process has the
// lease, or the table has been dropped.
func (s *Store) Take(ctx context.Context, id [16]byte) (Lease, Table, error) {
	lease := Lease{Table: id, token: rand.Int64() | 1}
	if err := s.pool.Work.UpdateOne(ctx, new(bool), takeLease, id, lease.token, pg.LeaseTerm); err != nil {
		return Lease{}, Table{}, err
	}
	t, err := s.ByID(ctx, id)
	return lease, t, err
}

// Renew extends a lease by a LeaseTerm. It fails with ErrTooLate if the lease is lost, or the table has been dropped.
func (s *Store) Renew(ctx context.Context, l Lease) error {
	return holding(ctx, s.pool.Control, renewLease, l, pg.LeaseTerm)
}

// Release lets another process take the lease at once.
func (s *Store) Release(ctx context.Context, l Lease) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(releaseLease, l.Table, l.token)
		return nil
	})
}

// Report stores what keeps the lease's holder from writing the table, for the console. An empty text clears that, as a commit does.
// It fails with ErrTooLate if the lease is lost.
func (s *Store) Report(ctx context.Context, l Lease, problem string) error {
	problem = strings.ReplaceAll(problem[:min(len(problem), maxProblemBytes)], "\x00", "")
	return holding(ctx, s.pool.Work, noteProblem, l, strings.ToValidUTF8(problem, "\uFFFD"))
}

const noteAttendance = `UPDATE iceberg_attendance SET seen_at = now() WHERE one`

// Attend makes every table count as Attended for 15 seconds.
func (s *Store) Attend(ctx context.Context) error {
	return s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(noteAttendance)
		return nil
	})
}

// holding runs an update that returns a row only if the lease is held.
func holding(ctx context.Context, share *pg.Share, sql string, l Lease, arg any) error {
	err := share.UpdateOne(ctx, new(bool), sql, l.Table, l.token, arg)
	if errors.Is(err, pg.ErrConflict) {
		return pg.ErrTooLate
	}
	return err
}
