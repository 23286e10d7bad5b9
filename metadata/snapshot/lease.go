package snapshot

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

// ErrLeaseLost is the pg.ErrTooLate of every call under a lease that another process has taken.
var ErrLeaseLost = fmt.Errorf("%w: the archiver's lease has ended", pg.ErrTooLate)

// A Lease is the right to write the archive. Every change that it makes checks in SQL that no other has replaced it, so the lease's
// term only decides how soon another process may step in.
type Lease struct {
	pool   *pg.Pool
	holder int64

	// Only Changes uses these. They are the archived tables, as of that version of the schema.
	tables []Table
	schema int64
}

const takeLease = `
UPDATE archive SET holder = $1, incarnation = ` + thisIncarnation + `, expires_at = now() + $2::interval
WHERE one AND NOT ` + leased + ` RETURNING true`

const ifHeld = ` WHERE one AND holder = $1 AND archive.incarnation = ` + thisIncarnation

const (
	lockLease    = `SELECT EXISTS (SELECT FROM archive` + ifHeld + ` FOR NO KEY UPDATE)`
	renewLease   = `UPDATE archive SET expires_at = now() + $2::interval` + ifHeld
	releaseLease = `UPDATE archive SET holder = 0, expires_at = '-infinity'` + ifHeld
)

// Lease takes the archiver's lease. It fails with ErrConflict if another process has it.
func (s *Store) Lease(ctx context.Context) (*Lease, error) {
	l := &Lease{pool: s.pool, holder: archive.NewID()}
	if err := s.pool.Control.UpdateOne(ctx, new(bool), takeLease, l.holder, pg.LeaseTerm); err != nil {
		return nil, err
	}
	return l, nil
}

// Renew extends the lease by a LeaseTerm.
func (l *Lease) Renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	return l.update(ctx, renewLease, pg.LeaseTerm)
}

// Release gives the lease up, so that another process can take it at once.
func (l *Lease) Release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	return l.update(ctx, releaseLease)
}

// update runs a statement that does nothing unless the lease is held. It ends with ifHeld.
func (l *Lease) update(ctx context.Context, sql string, args ...any) error {
	var held bool
	err := l.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(lockLease, l.holder), &held)
		tx.Queue(sql, append([]any{l.holder}, args...)...)
		return nil
	})
	if err == nil && !held {
		return ErrLeaseLost
	}
	return err
}

// transact runs fn in a transaction that first locks the archive's row, and fails unless the lease is still this one.
func (l *Lease) transact(ctx context.Context, fn func(tx *pg.Pipeline)) error {
	return l.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var held bool
		pg.ScanRow(tx.Queue(lockLease, l.holder), &held)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		if !held {
			return ErrLeaseLost
		}
		fn(tx)
		return nil
	})
}
