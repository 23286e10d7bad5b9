package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata"
)

// awaitOpen returns once the database may be used, and fails if it is not up to date with the bucket. If the bucket cannot be
// reached and the process may start without it, down says why.
func (b *Bucket) awaitOpen(ctx context.Context, database metadata.Config) (down, err error) {
	store, err := metadata.OpenForRecovery(ctx, database)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if err := b.refuseStranger(ctx, store); errors.Is(err, errBucketDown) && b.endpoints.BucketMayBeDown {
		down = err
	} else if err != nil {
		return nil, err
	}
	return down, heal.AwaitOpen(ctx, heal.Config{
		Store: store, Explain: b.endpoints.Explain, Logger: b.endpoints.Logger,
		Compare: func(ctx context.Context, store *metadata.Store) (archiver.Standing, error) {
			if down != nil {
				return 0, down
			}
			return archiver.Compare(ctx, store, b.opened)
		},
	})
}

// refuseStranger opens the bucket, and fails if it belongs to another cluster than the database does. It changes neither.
func (b *Bucket) refuseStranger(ctx context.Context, store *metadata.Store) error {
	if err := b.open(ctx); err != nil {
		return err
	}
	found, err := readMarker(ctx, b.opened)
	if err != nil || found == nil {
		return err
	}
	state, err := store.Binding.Read(ctx)
	id := FormatID(state.ClusterID)
	if err != nil || found.ClusterID == id {
		return err
	}
	if !state.Bound {
		if listing, err := archive.List(ctx, b.opened); err == nil && listing.Newest() != 0 {
			return heal.Refusal(fmt.Sprintf("the database is empty, and the bucket belongs to cluster %q; check --bucket and --postgres, "+
				"or run `silt restore` to make the database again from the bucket's archive", found.ClusterID))
		}
	}
	return errStranger(found.ClusterID, id)
}

// NewWatcher returns what brings the process through restarts and replacements of Postgres. It fills in p.Cluster.
func (c Connection) NewWatcher(p heal.Process) *heal.Watcher {
	e := c.Bucket.endpoints
	p.Cluster, p.Metrics = c.clusterID, e.Metrics
	return heal.NewWatcher(heal.Config{
		Store: c.Store, Explain: e.Explain, Logger: e.Logger,
		Compare: func(ctx context.Context, store *metadata.Store) (archiver.Standing, error) {
			return archiver.Compare(ctx, store, c.Bucket)
		},
	}, p)
}
