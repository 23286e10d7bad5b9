package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const chargeNote = "CPU and memory are the servers' alone, until 7 s after a round and until Silt has merged it and deleted its first objects."

func (stream) layout() report.Layout {
	return report.Layout{Columns: []report.Column{{Title: "seconds to create", Decimals: 2}, {Title: "MiB/s", Decimals: 0}, {Title: "CPU s/GiB", Decimals: 2}, {Title: "peak memory, MiB", Decimals: 0}}, Notes: chargeNote}
}

func (stream) prepare(context.Context, rig.System) error { return nil }

func (s stream) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	return s.timed(ctx, sys, topic, func() error { return s.transfer(ctx, sys.Addr(), topic, true) })
}

// timed is a round in which transfer moves the records through a new topic.
func (s stream) timed(ctx context.Context, sys rig.System, topic string, transfer func() error) (report.Round, error) {
	return inNewTopic(ctx, sys, topic, s.partitions, func(creation time.Duration) (report.Round, error) {
		bytes := float64(s.records.Bytes())
		r, elapsed, err := meteredUntilIdle(ctx, sys, transfer,
			func(c rig.Cost) []float64 { return []float64{c.CPUSeconds / (bytes / gib), c.PeakMiB} })
		r.Figures = append([]float64{creation.Seconds(), bytes / mib / elapsed.Seconds()}, r.Figures...)
		return r, err
	})
}

// meteredUntilIdle is like metered, but goes on charging until the system is idle. It also returns how long work itself took.
func meteredUntilIdle(ctx context.Context, sys rig.System, work func() error, figures func(rig.Cost) []float64) (r report.Round, elapsed time.Duration, err error) {
	r, err = metered(sys, func() error {
		began := time.Now()
		if err := work(); err != nil {
			return err
		}
		elapsed = time.Since(began)
		return sys.AwaitIdle(ctx)
	}, figures)
	return r, elapsed, err
}

// inNewTopic creates a topic, runs a round, deletes the topic and waits until its files are gone. It tells run how long the creation
// took.
func inNewTopic(ctx context.Context, sys rig.System, topic string, partitions int32, run func(creation time.Duration) (report.Round, error)) (report.Round, error) {
	began := time.Now()
	if err := createTopic(ctx, sys.Addr(), topic, partitions); err != nil {
		return report.Round{}, fmt.Errorf("create the topic: %w", err)
	}
	r, err := run(time.Since(began))
	if err != nil {
		return report.Round{}, err
	}
	if err := deleteTopic(ctx, sys.Addr(), topic); err != nil {
		return report.Round{}, fmt.Errorf("delete the topic: %w", err)
	}
	// Once the files are gone, the next round reuses their page cache, which can be far cheaper than touching fresh memory.
	if err := sys.Reclaim(ctx, topic); err != nil {
		return report.Round{}, fmt.Errorf("reclaim the topic's files: %w", err)
	}
	return r, nil
}

// metered runs work, and returns a round whose figures are made from what that cost, in total and for each component.
func metered(sys rig.System, work func() error, figures func(rig.Cost) []float64) (r report.Round, _ error) {
	names, costs, err := rig.Charge(sys, work)
	var total rig.Cost
	for _, name := range names {
		r.Parts, total = append(r.Parts, report.Part{Name: name, Figures: figures(costs[name])}), total.Plus(costs[name])
	}
	r.Figures = figures(total)
	return r, err
}
