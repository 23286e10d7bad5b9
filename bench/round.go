package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// settleTime is how long every system is still charged after the clients have finished.
	// It covers the work that a server puts off, such as Silt's folds, which are due after 5 s.
	settleTime   = 7 * time.Second
	roundTimeout = 15 * time.Minute

	mib = 1 << 20
	gib = 1 << 30
)

// A round is what one run of a workload moved, and at what cost.
type round struct {
	bytes   int64
	elapsed time.Duration
	costs   []cost // One for each of the system's components.
}

func (r round) mibPerSecond() float64 {
	return float64(r.bytes) / mib / r.elapsed.Seconds()
}

func (r round) perGiB(amount float64) float64 {
	return amount / (float64(r.bytes) / gib)
}

func (r round) cpuPerGiB() float64 {
	var seconds float64
	for _, c := range r.costs {
		seconds += c.cpuSeconds
	}
	return r.perGiB(seconds)
}

func (r round) peakMiB() float64 {
	var total float64
	for _, c := range r.costs {
		total += c.peakMiB
	}
	return total
}

// runRound runs a workload on a new topic. Creating and deleting the topic are not measured.
func runRound(ctx context.Context, sys system, w workload, topic string, partitions int32) (round, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()

	if err := createTopic(ctx, sys.addr(), topic, partitions); err != nil {
		return round{}, fmt.Errorf("create the topic: %w", err)
	}
	r, err := runMetered(ctx, sys, w, topic)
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

func runMetered(ctx context.Context, sys system, w workload, topic string) (round, error) {
	var meters []meter
	for _, c := range sys.components() {
		m, err := startMeter(c)
		if err != nil {
			return round{}, fmt.Errorf("meter the %s: %w", c.name, err)
		}
		meters = append(meters, m)
	}

	began := time.Now()
	bytes, err := w.run(ctx, sys.addr(), topic)
	if err != nil {
		return round{}, err
	}
	r := round{bytes: bytes, elapsed: time.Since(began)}

	if err := sleep(ctx, settleTime); err != nil {
		return round{}, err
	}
	for _, m := range meters {
		c, err := m.read()
		if err != nil {
			return round{}, fmt.Errorf("meter the %s: %w", m.name, err)
		}
		r.costs = append(r.costs, c)
	}
	return r, nil
}
