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

// A system is a running server under test.
type system interface {
	name() string
	version() string
	addr() string
	components() []component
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

// A workload is what clients do in a round. It knows a system only by its address.
type workload interface {
	fmt.Stringer
	// run works on an empty topic, checks the outcome, and returns how many bytes of values went through.
	run(ctx context.Context, addr, topic string) (bytes int64, err error)
}

// A result is how one system fared under one workload.
type result struct {
	name, version string
	components    []component
	rounds        []round // Without the warm-ups.
}

// measure starts a system, runs all rounds of a workload on it, and leaves nothing behind.
func measure(ctx context.Context, f flags, w workload, start startFunc) (_ result, err error) {
	dir, err := os.MkdirTemp(f.Dir, "silt-bench-")
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sys, err := start(ctx, dir)
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, sys.stop()) }()

	var rounds []round
	var previous round
	total := f.Warmups + f.Rounds
	for n := 1; n <= total; n++ {
		g, ctx := errgroup.WithContext(ctx)
		if p, ok := sys.(profiler); ok && f.Profile != "" && n == total {
			// A profile's length is fixed at its start, so the previous round has to stand in for this one.
			length := previous.elapsed + settleTime
			g.Go(func() error { return p.profile(ctx, length, f.Profile) })
		}
		var r round
		g.Go(func() (err error) {
			r, err = runRound(ctx, sys, w, fmt.Sprintf("round-%d", n), f.Partitions)
			return err
		})
		if err := g.Wait(); err != nil {
			return result{}, fmt.Errorf("round %d: %w", n, err)
		}
		log.Printf("round %d of %d (%d to warm up): %.0f MiB/s, %.2f CPU s/GiB",
			n, total, f.Warmups, r.mibPerSecond(), r.cpuPerGiB())
		rounds, previous = append(rounds, r), r
	}
	return result{name: sys.name(), version: sys.version(), components: sys.components(), rounds: rounds[f.Warmups:]}, nil
}
