package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
)

const (
	leasePoll = 200 * time.Millisecond
	// stillFor is how long the archive must have stood still. A cluster that takes writes adds an increment every two seconds.
	stillFor = 5 * time.Second
)

var (
	errInUse     = errors.New("the database is in use by running gateways, compactors or mirrors; stop them first")
	errRestoring = errors.New("the database is in use by another restore, or by gateways that are healing it; let that finish")
	errAdvancing = errors.New("the bucket's archive is still advancing, so its cluster is running on another database, and a restore " +
		"would stop it; stop that cluster first, or try the restore on a copy of the bucket")
)

// awaitUnused fails if a process renews a lease in the database. The leases of killed processes are only waited for, and so are
// those in a fresh backup.
func awaitUnused(ctx context.Context, target *metadata.Target, progress recovery.Progress) error {
	first, err := target.Occupant(ctx)
	for o, began := first, time.Now(); err == nil; o, err = target.Occupant(ctx) {
		switch {
		case o.HeldUntil.After(first.HeldUntil):
			return errRestoring
		case o.LeasedUntil.After(first.LeasedUntil):
			return errInUse
		case o.HeldUntil.IsZero() && o.LeasedUntil.IsZero(), time.Since(began) > metadata.LeaseTerm:
			return nil
		}
		progress.Tell("Waiting for the leases in the database to run out", 0, 0)
		if !pause.For(ctx, leasePoll) {
			return ctx.Err()
		}
	}
	return err
}

// An archiveWatch tells whether some other database writes to the archive. It cannot see a cluster that is idle.
type archiveWatch struct {
	bucket bucket.Bucket
	newest archive.Number
	since  time.Time
}

func watchArchive(ctx context.Context, b bucket.Bucket) (archiveWatch, error) {
	listing, err := archive.List(ctx, b)
	if err == nil && listing.Newest() == 0 {
		err = fmt.Errorf("%w, so there is nothing to restore from; a cluster that has only run on a release without the archive "+
			"needs a backup of its database, and that release's steps", archive.ErrEmpty)
	}
	return archiveWatch{bucket: b, newest: listing.Newest(), since: time.Now()}, err
}

// checkStill waits until the watch is stillFor old, and fails if the archive has grown since it began.
func (w archiveWatch) checkStill(ctx context.Context, progress recovery.Progress) error {
	if left := stillFor - time.Since(w.since); left > 0 {
		progress.Tell("Making sure that no cluster is writing to the bucket", 0, 0)
		if !pause.For(ctx, left) {
			return ctx.Err()
		}
	}
	listing, err := archive.List(ctx, w.bucket)
	if err == nil && listing.Newest() != w.newest {
		return errAdvancing
	}
	return err
}
