// Package restore makes a cluster's database again from its bucket. It is `silt restore` without the printing: the checks that come
// before anything is changed, and then package recovery's work on a closed database.
//
// Its API may change.
package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
)

// Config says what to restore. Only Progress may be left out.
type Config struct {
	Database metadata.Config
	Bucket   bucket.Bucket
	// OpenSpools opens the spools of the lost gateways. It must fail if one is not that cluster's.
	OpenSpools func(clusterID string) ([]salvage.Copies, error)
	// Confirm is called once all checks have passed, if the restore is going to give something up. An error stops the restore.
	Confirm func(Loss) error
	// Reported is given the report, shortly before the restore ends.
	Reported func(recovery.Report) error
	DryRun   bool // Report what would be done, and ask nothing.
	// Warn is told why a restore would be refused now, if a dry run can go on all the same.
	Warn     func(error)
	Progress recovery.Progress
}

// A Loss is what a restore would give up.
type Loss struct {
	Plan archive.Plan // If it is stale, the increments after its last one are given up.
	// Database says that the contents of an old backup, or of a copy, are to be replaced.
	Database bool
}

// Run restores the database. It changes no existing object, and if it refuses, it has changed nothing at all. If it fails or is
// killed later, the database stays closed to gateways until another run succeeds.
func Run(ctx context.Context, cfg Config) error {
	target, err := metadata.OpenTarget(ctx, cfg.Database)
	if err != nil {
		return err
	}
	defer target.Close()
	work, err := prepare(ctx, cfg, target)
	if err != nil {
		return err
	}
	run := func(ctx context.Context) error {
		_, err := recovery.Recover(ctx, work)
		return err
	}
	if cfg.DryRun {
		return target.Rehearse(ctx, func(store *metadata.Store) error {
			work.Store = store
			return run(ctx)
		})
	}

	if err := target.Migrate(ctx); err != nil {
		return err
	}
	work.Store = target.Store()
	switch err := work.Store.Incarnation.Restore(ctx, run); {
	case errors.Is(err, incarnation.ErrInUse):
		return fmt.Errorf("%w; stop them, or let it finish", err)
	case err != nil:
		return fmt.Errorf("the restore did not finish, and gateways refuse the database until it is run again: %w", err)
	}
	return nil
}

// prepare makes every check, the quick ones first, and gets the user's consent. It writes nothing.
func prepare(ctx context.Context, cfg Config, target *metadata.Target) (work recovery.Config, err error) {
	work = recovery.Config{Bucket: cfg.Bucket, Progress: cfg.Progress, Reported: cfg.Reported, DryRun: cfg.DryRun}
	id, err := cluster.ReadID(ctx, cfg.Bucket)
	if err != nil {
		return work, err
	}
	occupant, err := target.Occupant(ctx)
	if err != nil {
		return work, err
	}
	if err := checkPair(id, occupant); err != nil {
		return work, err
	}
	if work.Spools, err = cfg.OpenSpools(id); err != nil {
		return work, err
	}
	watch, err := watchArchive(ctx, cfg.Bucket)
	if err != nil {
		return work, err
	}
	if err := awaitUnused(ctx, target, cfg.Progress); err != nil {
		return work, err
	}

	behind, err := isBehind(ctx, target, occupant, cfg.Bucket)
	if err != nil {
		return work, err
	}
	if behind {
		if work.Plan, err = recovery.NewPlan(ctx, cfg.Bucket, cfg.Progress); err != nil {
			return work, err
		}
		if archived := cluster.FormatID(work.Plan.Last.Cluster); archived != id {
			return work, fmt.Errorf("the bucket belongs to cluster %q, but its archive to cluster %q", id, archived)
		}
	}
	switch err := watch.checkStill(ctx, cfg.Progress); {
	case cfg.DryRun && errors.Is(err, errAdvancing):
		cfg.Warn(err) // A rehearsal beside a running cluster does it no harm.
	case err != nil:
		return work, err
	}
	if !behind || cfg.DryRun || !occupant.Bound && !work.Plan.Stale() {
		return work, nil
	}

	if err := cfg.Confirm(Loss{Plan: *work.Plan, Database: occupant.Bound}); err != nil {
		return work, fmt.Errorf("nothing was changed: %w", err)
	}
	// The answer may have taken hours.
	if err := awaitUnused(ctx, target, cfg.Progress); err != nil {
		return work, err
	}
	return work, watch.checkStill(ctx, cfg.Progress)
}

func checkPair(bucketID string, o metadata.Occupant) error {
	switch own, databaseID := metadata.OwnSchema(), cluster.FormatID(o.Cluster); {
	case bucketID == "":
		return errors.New("this is not the bucket of a Silt cluster, since it has no cluster.json; check --bucket and its prefix")
	case o.Schema > own:
		return fmt.Errorf("the schema has version %d and this silt knows version %d; use the cluster's version of silt", o.Schema, own)
	case o.Bound && databaseID != bucketID:
		return fmt.Errorf("the bucket belongs to cluster %q and the database to cluster %q; "+
			"check --bucket and --postgres, or restore into an empty database", bucketID, databaseID)
	}
	return nil
}

func isBehind(ctx context.Context, target *metadata.Target, o metadata.Occupant, b bucket.Bucket) (bool, error) {
	if !o.Bound || !o.KnowsArchive() {
		return true, nil
	}
	standing, err := archiver.Compare(ctx, target.Store(), b)
	return standing == archiver.Behind, err
}
