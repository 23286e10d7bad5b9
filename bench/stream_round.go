package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// settleTime is how long every system is still charged after the clients have finished.
	// It covers the work that a server puts off, such as Silt's folds, which are due after 5 s.
	settleTime = 7 * time.Second

	mib = 1 << 20
	gib = 1 << 30
)

func (stream) layout() layout {
	return layout{
		columns: []column{{"MiB/s", 0}, {"CPU s/GiB", 2}, {"peak memory, MiB", 0}},
		notes:   fmt.Sprintf("CPU and memory are the servers' alone, until %v after a round.", settleTime),
	}
}

func (stream) prepare(context.Context, string) error { return nil }

// run streams through a new topic. Creating and deleting the topic are not measured.
func (s stream) run(ctx context.Context, sys system, topic string) (round, error) {
	if err := createTopic(ctx, sys.addr(), topic, s.partitions); err != nil {
		return round{}, fmt.Errorf("create the topic: %w", err)
	}
	r, err := s.runMetered(ctx, sys, topic)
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

func (s stream) runMetered(ctx context.Context, sys system, topic string) (round, error) {
	var meters []meter
	for _, c := range sys.components() {
		m, err := startMeter(c)
		if err != nil {
			return round{}, fmt.Errorf("meter the %s: %w", c.name, err)
		}
		meters = append(meters, m)
	}

	began := time.Now()
	if err := s.transfer(ctx, sys.addr(), topic, true); err != nil {
		return round{}, err
	}
	elapsed := time.Since(began)

	if err := sleep(ctx, settleTime); err != nil {
		return round{}, err
	}
	bytes := float64(s.records.Bytes())
	var parts []part
	var cpuPerGiB, peakMiB float64
	for _, m := range meters {
		c, err := m.read()
		if err != nil {
			return round{}, fmt.Errorf("meter the %s: %w", m.name, err)
		}
		cpu := c.cpuSeconds / (bytes / gib)
		parts = append(parts, part{m.name, []float64{cpu, c.peakMiB}})
		cpuPerGiB, peakMiB = cpuPerGiB+cpu, peakMiB+c.peakMiB
	}
	return round{figures: []float64{bytes / mib / elapsed.Seconds(), cpuPerGiB, peakMiB}, parts: parts}, nil
}
