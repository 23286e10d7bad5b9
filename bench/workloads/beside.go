package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const (
	pacedTopic  = "paced"
	pacedWarmup = 2 * time.Second

	selectLastPartition = `SELECT max(partition_id) FROM logs`
	mergedUpToPartition = `SELECT NOT EXISTS (SELECT FROM slices WHERE tier = 0 AND partition_id <= $1)`
)

// beside is the trial of how the compactor affects a steady producer's latency. The producer runs with no compactor, then while one
// clears a backlog, and then while that one keeps up.
type beside struct {
	backlog stream
	pace    int // Records a second.
	length  time.Duration
}

func (b beside) String() string {
	return fmt.Sprintf("%d records of %s a second go to %d partitions: with no compactor, while one merges a backlog of %s, and afterwards",
		b.pace, humanize.IBytes(uint64(b.backlog.records.ValueBytes)), b.backlog.partitions, humanize.IBytes(uint64(b.backlog.records.Bytes())))
}

func (beside) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "no compactor: p50, ms", Decimals: 1},
			{Title: "no compactor: p99, ms", Decimals: 1},
			{Title: "clearing a backlog: p50, ms", Decimals: 1},
			{Title: "clearing a backlog: p99, ms", Decimals: 1},
			{Title: "keeping up: p50, ms", Decimals: 1},
			{Title: "keeping up: p99, ms", Decimals: 1},
			{Title: "p99 clearing a backlog / p99 with none", Decimals: 2},
			{Title: "p99 keeping up / p99 with none", Decimals: 2},
			{Title: "seconds to clear the backlog", Decimals: 1},
		},
		Notes: "A record is timed from when it was due to be sent until it is acknowledged.",
	}
}

func (b beside) run(ctx context.Context, cl *rig.Cluster) ([]float64, error) {
	if _, err := b.backlog.ingest(ctx, cl, backlogTopic); err != nil {
		return nil, err
	}
	var lastOfBacklog int64
	if err := cl.SQL.QueryRow(ctx, selectLastPartition).Scan(&lastOfBacklog); err != nil {
		return nil, err
	}
	if err := createTopic(ctx, cl.Addr(), pacedTopic, b.backlog.partitions); err != nil {
		return nil, fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(cl.Addr(), pacedTopic, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	var clearing time.Duration
	phases := []func(context.Context) error{
		func(ctx context.Context) error { return rig.Sleep(ctx, pacedWarmup) },
		func(ctx context.Context) error { return rig.Sleep(ctx, b.length) },
		func(ctx context.Context) error {
			defer func(began time.Time) { clearing = time.Since(began) }(time.Now())
			if err := cl.StartCompactor(ctx); err != nil {
				return err
			}
			return cl.Until(ctx, mergedUpToPartition, lastOfBacklog)
		},
		// Not measured, like the first phase: the compactor is deleting the backlog's objects.
		func(ctx context.Context) error { return rig.Sleep(ctx, pacedWarmup+rig.MergeWait*cl.Interval) },
		func(ctx context.Context) error { return rig.Sleep(ctx, b.length) },
	}
	p50, p99 := make([]float64, len(phases)), make([]float64, len(phases))
	for i, phase := range phases {
		times, err := pace{b.backlog.records, b.pace}.timeDuring(ctx, client, phase)
		if err != nil {
			return nil, err
		}
		p50[i], p99[i] = percentile(times, 50), percentile(times, 99)
	}
	const alone, backlog, steady = 1, 2, 4
	return []float64{
		p50[alone], p99[alone], p50[backlog], p99[backlog], p50[steady], p99[steady],
		p99[backlog] / p99[alone], p99[steady] / p99[alone], clearing.Seconds(),
	}, rig.CheckCompactor(ctx, cl.Compactor)
}
