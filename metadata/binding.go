package metadata

import (
	"context"
	"time"
)

const selectBinding = `SELECT id, bound, deletion_counter FROM cluster WHERE one`

const claimBinding = `
WITH claimed AS (UPDATE cluster SET binding_until = now() + $1::interval WHERE one AND NOT bound AND binding_until < now() RETURNING 1)
SELECT EXISTS (SELECT FROM claimed)`

const confirmBinding = `
UPDATE cluster SET bound = true, deletion_stopped = deletion_stopped OR deletion_counter < $1 WHERE one
RETURNING deletion_stopped`

// A Binding is the database's half of what ties it to one bucket.
type Binding struct {
	ClusterID [16]byte
	Bound     bool  // A bucket has been given the other half.
	Counter   int64 // Rises before anything is deleted from the bucket.
}

// Binding returns the database's half of the binding.
func (s *Store) Binding(ctx context.Context) (b Binding, err error) {
	db := read(s.work)
	scanRow(db.queue(selectBinding), &b.ClusterID, &b.Bound, &b.Counter)
	err = db.send(ctx)
	return b, err
}

// ClaimBinding reports whether the caller, and for that long nobody else, may bind a bucket to a new database.
func (s *Store) ClaimBinding(ctx context.Context, term time.Duration) (claimed bool, err error) {
	err = transact(ctx, s.work, func(tx *session) error {
		scanRow(tx.queue(claimBinding, term), &claimed)
		return nil
	})
	return claimed, err
}

// ConfirmBinding records that a bucket holds this cluster's id, with the given counter. A bucket that is ahead
// means that the database was restored from a backup: that stops all deletion, which the result reports.
func (s *Store) ConfirmBinding(ctx context.Context, bucketCounter int64) (deletionStopped bool, err error) {
	err = transact(ctx, s.work, func(tx *session) error {
		scanRow(tx.queue(confirmBinding, bucketCounter), &deletionStopped)
		return nil
	})
	return deletionStopped, err
}
