package recovery

import (
	"context"
	"fmt"

	"github.com/silt/silt/cluster/salvage"
)

// evidence is what a recovery knows of the commits that may have followed the database's last one.
type evidence struct {
	// passedOver says that the database holds an earlier state than the archive once had, or that this cannot be ruled out.
	passedOver bool
	replayed   bool // Gateways have survived, and their memory was replayed.
	complete   bool // That memory accounts for every commit.
	leases     int  // The gateways that the database lists, alive or not. One that drains removes itself.
}

// A remedy is what makes a database safe to open.
type remedy int

const (
	confirmStop  remedy = iota // The cluster had stopped, unless the bucket or a spool shows otherwise.
	jumpCounters               // Every commit is back, but ids and epochs may have been given out without one.
	jumpAndSalvage
)

func (e evidence) remedy() remedy {
	switch {
	case e.passedOver:
		return jumpAndSalvage
	case e.replayed && e.complete:
		return jumpCounters
	case e.replayed, e.leases > 0:
		return jumpAndSalvage
	}
	return confirmStop
}

// goBeyondArchive deals with whatever was committed after the database's last commit, and calls report with the outcome.
func goBeyondArchive(ctx context.Context, cfg Config, report func(exact bool, _ salvage.Report) error) error {
	work := salvage.Config{
		Store: salvage.StoreOf(cfg.Store), Bucket: cfg.Bucket, Spools: cfg.Spools, DryRun: cfg.DryRun, Progress: cfg.Progress,
		Reported: func(r salvage.Report) error { return report(false, r) },
	}
	// This is read from the database, and not taken from the plan, because the load may have been that of an earlier run.
	progress, err := cfg.Store.Snapshots.Progress(ctx)
	if err != nil {
		return err
	}
	e := evidence{passedOver: progress.Number > 0 && progress.ID == 0, replayed: cfg.Replay != nil}
	work.PassedOver = e.passedOver
	if e.replayed {
		cfg.Progress.Tell("Replaying what the gateways remember", 0, 0)
		if work.Survivors, e.complete, err = cfg.Replay(ctx); err != nil {
			return fmt.Errorf("replay what the gateways remember: %w", err)
		}
		if e.passedOver {
			work.Survivors.Writers = nil // They have forgotten whatever they saw the archive take.
		}
	}
	if err := cfg.Store.Views.Refresh(ctx); err != nil {
		return err
	}
	leases, err := cfg.Store.Leases.List(ctx)
	if err != nil {
		return err
	}
	e.leases = len(leases)

	exact, err := jumpIfExact(ctx, cfg, work, e.remedy())
	switch {
	case err != nil:
		return err
	case exact:
		return report(true, salvage.Report{})
	}
	_, err = salvage.Run(ctx, work)
	return err
}

// jumpIfExact reports whether every commit is accounted for. If so, it moves the counters that need no commit to be given out.
func jumpIfExact(ctx context.Context, cfg Config, work salvage.Config, r remedy) (exact bool, _ error) {
	switch r {
	case jumpCounters:
		return true, salvage.JumpCounters(ctx, cfg.Store)
	case confirmStop:
		if needed, err := salvage.Needed(ctx, work); needed || err != nil {
			return false, err
		}
		return true, salvage.JumpIDs(ctx, work)
	case jumpAndSalvage:
	}
	return false, nil
}
