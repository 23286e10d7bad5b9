package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// settleTime is the least for which every system is still charged after the clients have finished.
	// It covers the work that a server puts off, such as Silt's folds, which are due after 5 s.
	settleTime = 7 * time.Second

	mib = 1 << 20
	gib = 1 << 30
)

const chargeNote = "CPU and memory are the servers' alone, until 7 s after a round and until Silt has merged it and deleted its first objects."

func (stream) layout() layout {
	return layout{columns: []column{{"seconds to create", 2}, {"MiB/s", 0}, {"CPU s/GiB", 2}, {"peak memory, MiB", 0}}, notes: chargeNote}
}

func (stream) prepare(context.Context, system) error { return nil }

func (s stream) run(ctx context.Context, sys system, topic string) (round, error) {
	return inNewTopic(ctx, sys, topic, s.partitions, func(creation time.Duration) (round, error) {
		bytes := float64(s.records.Bytes())
		r, elapsed, err := meteredUntilSettled(ctx, sys, func() error { return s.transfer(ctx, sys.addr(), topic, true) },
			func(c cost) []float64 { return []float64{c.cpuSeconds / (bytes / gib), c.peakMiB} })
		r.figures = append([]float64{creation.Seconds(), bytes / mib / elapsed.Seconds()}, r.figures...)
		return r, err
	})
}

// meteredUntilSettled also says how long the work itself took.
func meteredUntilSettled(ctx context.Context, sys system, work func() error, figures func(cost) []float64) (r round, elapsed time.Duration, err error) {
	r, err = metered(sys, func() error {
		began := time.Now()
		if err := work(); err != nil {
			return err
		}
		elapsed = time.Since(began)
		return sys.settle(ctx)
	}, figures)
	return r, elapsed, err
}

// inNewTopic runs a round between the creation of a topic and the removal of its files.
func inNewTopic(ctx context.Context, sys system, topic string, partitions int32, run func(creation time.Duration) (round, error)) (round, error) {
	began := time.Now()
	if err := createTopic(ctx, sys.addr(), topic, partitions); err != nil {
		return round{}, fmt.Errorf("create the topic: %w", err)
	}
	r, err := run(time.Since(began))
	if err != nil {
		return round{}, err
	}
	if err := deleteTopic(ctx, sys.addr(), topic); err != nil {
		return round{}, fmt.Errorf("delete the topic: %w", err)
	}
	// The next round then reuses this one's page cache, which can be far cheaper than touching fresh memory.
	if err := sys.reclaim(ctx, topic); err != nil {
		return round{}, fmt.Errorf("reclaim the topic's files: %w", err)
	}
	return r, nil
}
