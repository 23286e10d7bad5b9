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

// Each attempt to bind draws a new cluster id. An earlier attempt may have left its marker in another bucket, and that marker must
// not match this database.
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
	Bound     bool  // A bucket holds the other half, which is a marker with the cluster's id.
	Counter   int64 // The deletion counter. It rises before anything is deleted from the bucket.
	// DeletionStopped says that the bucket's counter was found to be ahead of the database's, and that no operator has resumed
	// deletion since.
	DeletionStopped bool
	Buckets         []string // The last few URLs at which the bucket was found.
}

// Read returns the database's half of the binding.
func (s *Store) Read(ctx context.Context) (b State, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectBinding), &b.ClusterID, &b.Bound, &b.Counter, &b.DeletionStopped, &b.Buckets)
	err = db.Send(ctx)
	return b, err
}

// RecordBucket records a URL at which the database's own bucket has been found.
func (s *Store) RecordBucket(ctx context.Context, url string) error {
	return s.pool.Work.UpdateOne(ctx, new(bool), recordBucket, url)
}

// PeerSecret returns the secret with which the cluster's gateways prove themselves to each other.
func (s *Store) PeerSecret(ctx context.Context) (secret []byte, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectPeerSecret), &secret)
	err = db.Send(ctx)
	return secret, err
}

// Begin returns a new cluster id for the caller to write into a bucket. No other process can begin until the term has passed. It
// fails with ErrConflict if the database is already bound, or if an earlier attempt's term is still running.
func (s *Store) Begin(ctx context.Context, term time.Duration) (id [16]byte, err error) {
	err = s.pool.Work.UpdateOne(ctx, &id, beginBinding, term)
	return id, err
}

// Confirm records that a bucket holds the cluster's id and the given deletion counter. If the bucket's counter is ahead of the
// database's, the database was restored from a backup, so Confirm stops all deletion. It reports whether deletion is stopped. It
// fails with ErrConflict if the id is no longer the cluster's.
func (s *Store) Confirm(ctx context.Context, id [16]byte, bucketCounter int64) (deletionStopped bool, err error) {
	err = s.pool.Work.UpdateOne(ctx, &deletionStopped, confirmBinding, id, bucketCounter)
	return deletionStopped, err
}

// RaiseDeletionCounter adds one to the deletion counter and returns it, or returns 0 if deletion is stopped. Like Confirm, it stops
// deletion if the bucket's counter is ahead, and fails with ErrConflict if the id is not the cluster's.
func (s *Store) RaiseDeletionCounter(ctx context.Context, id [16]byte, bucketCounter int64) (counter int64, err error) {
	err = s.pool.Work.UpdateOne(ctx, &counter, raiseDeletionCounter, id, bucketCounter)
	return counter, err
}

// ResumeDeletion allows deletion again, and raises the database's counter to the bucket's if that is ahead. From then on the
// database is taken as the truth about which objects are needed.
func (s *Store) ResumeDeletion(ctx context.Context, id [16]byte, bucketCounter int64) error {
	return s.pool.Work.UpdateOne(ctx, new(int64), resumeDeletion, id, bucketCounter)
}
