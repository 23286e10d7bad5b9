// Package recovery rolls a database forward to all that the bucket, the spools and the surviving gateways know. It is what
// `silt restore` and a gateway that heals the database have in common.
//
// Its API may change.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/snapshot"
)

// Progress is told how far a stage has got, by one goroutine at a time. total is 0 while it is not known.
type Progress func(stage string, done, total int64)

// Tell calls p, unless it is nil.
func (p Progress) Tell(stage string, done, total int64) {
	if p != nil {
		p(stage, done, total)
	}
}

// Config says what to recover. Only Store and Bucket are required.
type Config struct {
	Store  *metadata.Store // A store for recovery that has not been used for one yet. Recover makes it a writer.
	Bucket bucket.Bucket
	// Replay applies what the surviving gateways remember, once the database has all that the archive has. complete says that this
	// accounts for every commit. Nil means that no gateway has survived.
	Replay   func(ctx context.Context) (survivors salvage.Survivors, complete bool, err error)
	Spools   []salvage.Copies
	Progress Progress
	Logger   *slog.Logger
	// Reported is given the report as soon as it is complete. A run that is killed after that may have nothing left to report next time.
	Reported func(Report) error
	// Plan is a result of NewPlan, if the caller has one. It saves verifying the archive again.
	Plan *archive.Plan
	// DryRun writes nothing to the bucket. Store must then be a rehearsal's, whose writes are rolled back.
	DryRun bool
}

// A Report says what a recovery did.
type Report struct {
	// Loaded says that the database was behind the archive, and was replaced by it. Otherwise the database was kept.
	Loaded bool
	// Reached is the newest increment whose state the database has, or 0 if that is not known. If Loaded is set, AsOf is the time
	// of its snapshot.
	Reached archive.Number
	AsOf    time.Time
	// Unusable counts the increments after Reached, which could not be loaded.
	Unusable int64
	// Damage names the archive's objects that the recovery had to do without.
	Damage []archive.Damage

	// Exact says that every commit is accounted for, so no head has jumped, and Salvage is empty.
	Exact   bool
	Salvage salvage.Report
}

// Recover loads the archive if the database is behind it, replays the survivors' memory, jumps and salvages unless that accounts for
// everything, and archives the result. The caller keeps the database closed throughout, and opens it only if Recover succeeds.
// A recovery that has failed or was killed can be run again.
func Recover(ctx context.Context, cfg Config) (r Report, err error) {
	standing, err := archiver.Compare(ctx, cfg.Store, cfg.Bucket)
	if err != nil {
		return r, fmt.Errorf("compare the database with the archive: %w", err)
	}
	if standing == archiver.Behind {
		r, err = load(ctx, cfg)
	} else {
		r, err = keep(ctx, cfg.Store)
	}
	if err != nil {
		return r, err
	}
	if err := cfg.Store.Segments.RegisterWriter(ctx); err != nil {
		return r, err
	}
	err = goBeyondArchive(ctx, cfg, func(exact bool, salvaged salvage.Report) error {
		r.Exact, r.Salvage = exact, salvaged
		if cfg.Reported == nil {
			return nil
		}
		return cfg.Reported(r)
	})
	if err != nil || cfg.DryRun {
		return r, err
	}
	if cfg.Replay == nil {
		if err := removeGateways(ctx, cfg.Store); err != nil {
			return r, err
		}
	}
	cfg.Progress.Tell("Archiving the result", 0, 0)
	// This may spend a full bucket's reserve, because no compactor can delete anything until the database is open again.
	reserve := cluster.NewReserve(cfg.Bucket)
	a := archiver.New(archiver.Config{Store: cfg.Store, Bucket: cfg.Bucket, MakeRoom: reserve.WriteSmall, Logger: cfg.Logger})
	if err := a.FlushToDelete(ctx); err != nil {
		return r, fmt.Errorf("archive the recovered database: %w", err)
	}
	return r, nil
}

// removeGateways makes the archive that of a stopped cluster, so that restoring it once more makes no second gap.
func removeGateways(ctx context.Context, store *metadata.Store) error {
	leases, err := store.Leases.List(ctx)
	for _, lease := range leases {
		if err := store.Leases.Release(ctx, lease.Process); err != nil {
			return err
		}
	}
	return err
}

// NewPlan finds what to load, verifies every object that this needs, and refuses an archive of a later release.
func NewPlan(ctx context.Context, b bucket.Bucket, progress Progress) (*archive.Plan, error) {
	progress.Tell("Verifying the archive", 0, 0)
	plan, err := archive.NewPlan(ctx, b)
	if err != nil {
		return nil, err
	}
	if own := metadata.OwnSchema(); plan.Last.Schema > own {
		return nil, fmt.Errorf("the archive was %w: its schema has version %d, and this release knows %d; use the cluster's release",
			archive.ErrNewer, plan.Last.Schema, own)
	}
	return &plan, nil
}

// resumeAfter says how the archive goes on. It gets a new checkpoint if it is damaged, or lacks what a later schema has added.
func resumeAfter(plan archive.Plan) snapshot.Resume {
	if plan.Stale() {
		return snapshot.Resume{Number: plan.Newest, Broken: true}
	}
	return snapshot.Resume{Number: plan.Newest, ID: plan.Last.ID, Broken: len(plan.Damaged) > 0 || plan.Last.Schema < metadata.OwnSchema()}
}

// keep reports on a database that needs no load, perhaps because a run that was killed has done it.
func keep(ctx context.Context, store *metadata.Store) (r Report, _ error) {
	progress, err := store.Snapshots.Progress(ctx)
	if progress.ID != 0 {
		r.Reached = progress.Number
	}
	return r, err
}

func load(ctx context.Context, cfg Config) (_ Report, err error) {
	plan := cfg.Plan
	if plan == nil {
		if plan, err = NewPlan(ctx, cfg.Bucket, cfg.Progress); err != nil {
			return Report{}, err
		}
	}
	binding, err := cfg.Store.Binding.Read(ctx)
	if err != nil {
		return Report{}, err
	}
	if binding.Bound && binding.ClusterID != plan.Last.Cluster {
		return Report{}, errors.New("the archive belongs to another cluster than the database")
	}

	const stage = "Loading the archive"
	done, total := int64(0), plan.Bytes()
	cfg.Progress.Tell(stage, done, total)
	steps := func(yield func(archive.Step, error) bool) {
		for step, err := range plan.Read(ctx, cfg.Bucket) {
			if !yield(step, err) {
				return
			}
			done += step.Size
			cfg.Progress.Tell(stage, done, total)
		}
	}
	if err := cfg.Store.Snapshots.Load(ctx, steps, resumeAfter(*plan)); err != nil {
		return Report{}, err
	}
	return Report{
		Loaded: true, Reached: plan.Last.Number, AsOf: plan.Last.Time, Unusable: int64(plan.Newest - plan.Last.Number), Damage: plan.Damaged,
	}, nil
}
