// Package binding is the database's half of what ties it to one bucket: the cluster's id.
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

const selectBinding = `SELECT id, bound, deletion_counter, buckets FROM cluster WHERE one`

const selectPeerSecret = `SELECT peer_secret FROM cluster WHERE one`

const recordBucket = `UPDATE cluster SET buckets = ($1::text || array_remove(buckets, $1))[:16] WHERE one RETURNING true`

// Each attempt to bind draws a new cluster id. An earlier attempt may have left its marker in another bucket, and that marker must
// not match this database.
const beginBinding = `
UPDATE cluster SET id = gen_random_uuid(), binding_until = now() + $1::interval
WHERE one AND NOT bound AND binding_until < now() RETURNING id`

const confirmBinding = `UPDATE cluster SET bound = true WHERE one AND id = $1 RETURNING true`

// A State is the database's half of what ties it to one bucket.
type State struct {
	ClusterID [16]byte
	Bound     bool // A bucket holds the other half, which is a marker with the cluster's id.
	// Counter rose, here and in the marker, before each deletion that was made before the bucket had an archive.
	Counter int64
	Buckets []string // The last few URLs at which the bucket was found.
}

// Read returns the database's half of the binding.
func (s *Store) Read(ctx context.Context) (b State, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectBinding), &b.ClusterID, &b.Bound, &b.Counter, &b.Buckets)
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

// Confirm records that a bucket holds the cluster's id. It fails with ErrConflict if the id is no longer the cluster's.
func (s *Store) Confirm(ctx context.Context, id [16]byte) error {
	return s.pool.Work.UpdateOne(ctx, new(bool), confirmBinding, id)
}
