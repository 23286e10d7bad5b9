// Package binding is the database's half of what ties it to one bucket: the cluster's id and the deletion counter.
// It also reads the secret that the cluster's gateways share.
//
// Its API may change.
package binding

import (
	"context"
	"time"

	"github.com/silt/silt/metadata/internal/pg"
)

// A Store reads and changes the database's half of the binding.
type Store struct{ pool *pg.Pool }

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

const selectBinding = `SELECT id, bound, deletion_counter, deletion_stopped, buckets FROM cluster WHERE one`

const selectPeerSecret = `SELECT peer_secret FROM cluster WHERE one`

const recordBucket = `UPDATE cluster SET buckets = ($1::text || array_remove(buckets, $1))[:16] WHERE one RETURNING true`

// Each claim draws a new id, so that a marker which an earlier claimant left in another bucket matches nothing.
const beginBinding = `
UPDATE cluster SET id = gen_random_uuid(), binding_until = now() + $1::interval
WHERE one AND NOT bound AND binding_until < now() RETURNING id`

const confirmBinding = `
UPDATE cluster SET bound = true, deletion_stopped = deletion_stopped OR deletion_counter < $2 WHERE one AND id = $1
RETURNING deletion_stopped`

const raiseDeletionCounter = `
UPDATE cluster SET deletion_stopped = deletion_stopped OR deletion_counter < $2,
                   deletion_counter = deletion_counter + (NOT deletion_stopped AND deletion_counter >= $2)::int
WHERE one AND id = $1 RETURNING CASE WHEN deletion_stopped THEN 0 ELSE deletion_counter END`

const resumeDeletion = `
UPDATE cluster SET deletion_stopped = false, deletion_counter = greatest(deletion_counter, $2) WHERE one AND id = $1
RETURNING deletion_counter`

// A State is the database's half of what ties it to one bucket.
type State struct {
	ClusterID [16]byte
	Bound     bool  // A bucket has been given the other half.
	Counter   int64 // Rises before anything is deleted from the bucket.
	// DeletionStopped says that the bucket was found to be ahead, and that no operator has resumed deletion since.
	DeletionStopped bool
	Buckets         []string // The last few URLs under which the other half was found.
}

// Read returns the database's half of the binding.
func (s *Store) Read(ctx context.Context) (b State, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectBinding), &b.ClusterID, &b.Bound, &b.Counter, &b.DeletionStopped, &b.Buckets)
	err = db.Send(ctx)
	return b, err
}

// RecordBucket notes a URL under which the bucket has been found to belong to the database.
func (s *Store) RecordBucket(ctx context.Context, url string) error {
	return s.pool.Work.UpdateOne(ctx, new(bool), recordBucket, url)
}

// PeerSecret returns what the cluster's gateways know each other by.
func (s *Store) PeerSecret(ctx context.Context) (secret []byte, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectPeerSecret), &secret)
	err = db.Send(ctx)
	return secret, err
}

// Begin returns the cluster id that the caller, and for that long nobody else, may give to a bucket.
// It returns ErrConflict if the database is bound or claimed.
func (s *Store) Begin(ctx context.Context, term time.Duration) (id [16]byte, err error) {
	err = s.pool.Work.UpdateOne(ctx, &id, beginBinding, term)
	return id, err
}

// Confirm records that a bucket holds the cluster's id, with the given counter. A bucket that is ahead
// means that the database was restored from a backup: that stops all deletion, which the result reports.
// It returns ErrConflict if the id is no longer the cluster's.
func (s *Store) Confirm(ctx context.Context, id [16]byte, bucketCounter int64) (deletionStopped bool, err error) {
	err = s.pool.Work.UpdateOne(ctx, &deletionStopped, confirmBinding, id, bucketCounter)
	return deletionStopped, err
}

// RaiseDeletionCounter returns the next counter, or 0 if deletion is stopped, as ConfirmBinding would have it.
func (s *Store) RaiseDeletionCounter(ctx context.Context, id [16]byte, bucketCounter int64) (counter int64, err error) {
	err = s.pool.Work.UpdateOne(ctx, &counter, raiseDeletionCounter, id, bucketCounter)
	return counter, err
}

// ResumeDeletion accepts the database as the truth about a bucket that is ahead of it.
func (s *Store) ResumeDeletion(ctx context.Context, id [16]byte, bucketCounter int64) error {
	return s.pool.Work.UpdateOne(ctx, new(int64), resumeDeletion, id, bucketCounter)
}
