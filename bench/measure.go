package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

const roundTimeout = 15 * time.Minute

// A system is a running server under test.
type system interface {
	version() string
	addr() string
	components() []component
	// settle returns once the work that the system has put off is done, as far as it can be waited for.
	settle(ctx context.Context) error
	// reclaim returns once the files of a deleted topic are gone.
	reclaim(ctx context.Context, topic string) error
	stop() error
}

// A startFunc starts a system that keeps its data in dir.
type startFunc func(ctx context.Context, dir string) (system, error)

// A profiler is a system that can save a CPU profile of the time to come.
type profiler interface {
	profile(ctx context.Context, length time.Duration, path string) error
}

// A workload is what clients do in a round. It treats all systems alike.
type workload interface {
	fmt.Stringer
	layout() layout
	// prepare makes what all rounds share.
	prepare(ctx context.Context, sys system) error
	// run does one round and checks its outcome. The name is new, for a topic or a group.
	run(ctx context.Context, sys system, name string) (round, error)
}

// A finisher is a workload that leaves something running between rounds.
type finisher interface{ finish() }

// A round is what one run of a workload measured.
type round struct {
	figures []float64 // One for each column.
	parts   []part
}

// A part is one component's contribution to the last few figures of a round.
type part struct {
	name    string
	figures []float64
}

// A result is how one system fared under one workload.
type result struct {
	name, version string
	family        string
	x             float64
	rounds        []round // Without the warm-ups.
}

// measure starts a system, runs all rounds of a workload on it, and leaves nothing behind.
func (e entrant) measure(ctx context.Context, f flags, warmups int) (_ result, err error) {
	dir, err := os.MkdirTemp(f.Dir, "silt-bench-")
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sys, err := e.start(ctx, dir)
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, sys.stop()) }()

	if w, ok := e.workload.(finisher); ok {
		defer w.finish()
	}
	if err := e.workload.prepare(ctx, sys); err != nil {
		return result{}, fmt.Errorf("prepare: %w", err)
	}
	rounds, err := e.runRounds(ctx, f, sys, warmups)
	return result{name: e.title(), x: e.x, family: e.family, version: sys.version(), rounds: rounds}, err
}

func (e entrant) runRounds(ctx context.Context, f flags, sys system, warmups int) ([]round, error) {
	var rounds []round
	var previous time.Duration
	total := warmups + f.Rounds
	for n := 1; n <= total; n++ {
		g, ctx := errgroup.WithContext(ctx)
		if p, ok := sys.(profiler); ok && f.Profile != "" && n == total {
			// A profile's length is fixed at its start, so the previous round has to stand in for this one.
			g.Go(func() error { return p.profile(ctx, max(previous, time.Second), f.Profile) })
		}
		began := time.Now()
		var r round
		g.Go(func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, roundTimeout)
			defer cancel()
			r, err = e.workload.run(ctx, sys, fmt.Sprintf("round-%d", n))
			return err
		})
		if err := g.Wait(); err != nil {
			return nil, fmt.Errorf("round %d: %w", n, err)
		}
		log.Printf("round %d of %d (%d to warm up): %s", n, total, warmups, e.workload.layout().line(r))
		rounds, previous = append(rounds, r), time.Since(began)
	}
	return rounds[warmups:], nil
}
