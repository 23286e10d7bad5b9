package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	pacedTopic  = "paced"
	pacedWarmup = 2 * time.Second

	selectLastPartition = `SELECT max(partition_id) FROM logs`
	mergedUpToPartition = `SELECT NOT EXISTS (SELECT FROM slices WHERE tier = 0 AND partition_id <= $1)`
)

// beside is the trial of a paced producer: alone, beside a compactor that clears a backlog, and beside one that keeps up.
type beside struct {
	backlog stream
	pace    int // Records a second.
	length  time.Duration
}

func (b beside) String() string {
	return fmt.Sprintf("%d records of %s a second go to %d partitions: with no compactor, while one merges a backlog of %s, and afterwards",
		b.pace, humanize.IBytes(uint64(b.backlog.records.ValueBytes)), b.backlog.partitions, humanize.IBytes(uint64(b.backlog.records.Bytes())))
}

func (beside) layout() layout {
	return layout{
		columns: []column{
			{"no compactor: p50, ms", 1},
			{"no compactor: p99, ms", 1},
			{"clearing a backlog: p50, ms", 1},
			{"clearing a backlog: p99, ms", 1},
			{"keeping up: p50, ms", 1},
			{"keeping up: p99, ms", 1},
			{"p99 clearing a backlog / p99 with none", 2},
			{"p99 keeping up / p99 with none", 2},
			{"seconds to clear the backlog", 1},
		},
		notes: "A record is timed from when it was due to be sent until it is acknowledged.",
	}
}

func (b beside) run(ctx context.Context, r *rig) ([]float64, error) {
	if _, err := r.ingest(ctx, b.backlog, backlogTopic); err != nil {
		return nil, err
	}
	var lastOfBacklog int64
	if err := r.sql.QueryRow(ctx, selectLastPartition).Scan(&lastOfBacklog); err != nil {
		return nil, err
	}
	if err := createTopic(ctx, r.addr(), pacedTopic, b.backlog.partitions); err != nil {
		return nil, fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(r.addr(), pacedTopic, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	var clearing time.Duration
	phases := []func(context.Context) error{
		func(ctx context.Context) error { return sleep(ctx, pacedWarmup) },
		func(ctx context.Context) error { return sleep(ctx, b.length) },
		func(ctx context.Context) error {
			defer func(began time.Time) { clearing = time.Since(began) }(time.Now())
			if err := r.startCompactor(ctx); err != nil {
				return err
			}
			return r.until(ctx, mergedUpToPartition, lastOfBacklog)
		},
		func(ctx context.Context) error { return sleep(ctx, pacedWarmup+mergeWait*r.interval) }, // The backlog's objects are deleted.
		func(ctx context.Context) error { return sleep(ctx, b.length) },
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
	}, checkCompactor(ctx, r.compactor)
}
