package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata/binding"
)

// ErrDeletionStopped means that the database was restored from a backup, and may not know what the bucket should hold.
var ErrDeletionStopped = errors.New("the database is older than the bucket, as after a restore, " +
	"so nothing is deleted until silt resume-deletion is run")

// BeginDeletion must precede each deletion from the bucket. It raises a counter in the database, and then writes the new value to
// the bucket. If an earlier backup of the database is ever restored, its counter is lower than the bucket's, and that stops
// deletion. If the bucket is full, the reserve makes room for the write.
func BeginDeletion(ctx context.Context, store *binding.Store, b bucket.Bucket, reserve *Reserve) error {
	id, bucketCounter, err := readPair(ctx, store, b)
	if err != nil {
		return err
	}
	counter, err := store.RaiseDeletionCounter(ctx, id, bucketCounter)
	if err != nil {
		return err
	}
	if counter == 0 {
		return ErrDeletionStopped
	}
	return reserve.WriteSmall(ctx, func() error { return writeMarker(ctx, b, id, counter) })
}

// CheckDeletion fails whenever BeginDeletion would refuse. Like BeginDeletion, it records that deletion is stopped if it finds
// that the database was restored. It writes nothing to the bucket.
func CheckDeletion(ctx context.Context, store *binding.Store, b bucket.Bucket) error {
	id, bucketCounter, err := readPair(ctx, store, b)
	if err != nil {
		return err
	}
	if stopped, err := store.Confirm(ctx, id, bucketCounter); err != nil || !stopped {
		return err
	}
	return ErrDeletionStopped
}

// DeletionStopped reports whether BeginDeletion would refuse, and changes nothing. It fails unless the database and the bucket
// belong together.
func DeletionStopped(ctx context.Context, store *binding.Store, b bucket.Bucket) (bool, error) {
	_, bucketCounter, err := readPair(ctx, store, b)
	if err != nil {
		return false, err
	}
	state, err := store.Read(ctx)
	return state.DeletionStopped || state.Counter < bucketCounter, err
}

// ResumeDeletion lets the compactor delete whatever a restored database does not refer to.
func ResumeDeletion(ctx context.Context, store *binding.Store, b bucket.Bucket) error {
	id, bucketCounter, err := readPair(ctx, store, b)
	if err != nil {
		return err
	}
	return store.ResumeDeletion(ctx, id, bucketCounter)
}

func readPair(ctx context.Context, store *binding.Store, b bucket.Bucket) (id [16]byte, bucketCounter int64, err error) {
	found, err := readMarker(ctx, b)
	if err != nil {
		return id, 0, err
	}
	state, err := store.Read(ctx)
	if err != nil {
		return id, 0, err
	}
	if want := formatID(state.ClusterID); found == nil || found.ClusterID != want {
		return id, 0, fmt.Errorf("the bucket has no %s of the database's cluster, %q; check --bucket and --postgres", markerKey, want)
	}
	return state.ClusterID, found.Counter, nil
}
