package workloads

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const roundTimeout = 15 * time.Minute

// A workload is what clients do in a round. It treats all systems alike.
type workload interface {
	fmt.Stringer
	layout() report.Layout
	// prepare makes what all rounds share.
	prepare(ctx context.Context, sys rig.System) error
	// run does one round and checks its outcome. Each round gets a new name, to use for its topic or group.
	run(ctx context.Context, sys rig.System, name string) (report.Round, error)
}

// A finisher is a workload that leaves something running between rounds.
type finisher interface{ finish() }

// withSystem starts a system, prepares the workload on it, calls use, and leaves nothing behind.
func (e entrant) withSystem(ctx context.Context, f Flags, use func(rig.System) error) (err error) {
	dir, err := os.MkdirTemp(f.Dir, "silt-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sys, err := e.start(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sys.Stop()) }()

	if w, ok := e.workload.(finisher); ok {
		defer w.finish()
	}
	if err := e.workload.prepare(ctx, sys); err != nil {
		return fmt.Errorf("prepare: %w", err)
	}
	return use(sys)
}

func (e entrant) runRounds(ctx context.Context, f Flags, sys rig.System, warmups int) ([]report.Round, error) {
	var rounds []report.Round
	var previous time.Duration
	total := warmups + f.Rounds
	for n := 1; n <= total; n++ {
		g, ctx := errgroup.WithContext(ctx)
		if p, ok := sys.(rig.Profiler); ok && f.Profile != "" && n == total {
			// A profile's length must be given at its start, so assume that this round takes as long as the previous one.
			g.Go(func() error { return p.Profile(ctx, max(previous, time.Second), f.Profile) })
		}
		began := time.Now()
		var r report.Round
		g.Go(func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, roundTimeout)
			defer cancel()
			r, err = e.workload.run(ctx, sys, fmt.Sprintf("round-%d", n))
			return err
		})
		if err := g.Wait(); err != nil {
			return nil, fmt.Errorf("round %d: %w", n, err)
		}
		log.Printf("%s, round %d of %d (%d to warm up): %s", e.title(), n, total, warmups, e.workload.layout().Line(r))
		rounds, previous = append(rounds, r), time.Since(began)
	}
	return rounds[warmups:], nil
}
