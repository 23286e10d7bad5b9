package workloads

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const (
	restoreTopic = "restored"
	// The index has this many rows for each partition at the first restore, and ten times as many at the second.
	restoredRows = 10
)

// restore is the trial of losing Postgres. No compactor runs, so each round of writes leaves one index row for each partition.
type restore struct{ partitions int32 }

func (r restore) String() string {
	return fmt.Sprintf("A cluster of %d partitions is restored into an empty database, and again with ten times the index rows", r.partitions)
}

func (restore) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "index rows", Decimals: 0},
			{Title: "seconds", Decimals: 1},
			{Title: "peak memory, MiB", Decimals: 0},
			{Title: "10 × rows: index rows", Decimals: 0},
			{Title: "10 × rows: seconds", Decimals: 1},
			{Title: "10 × rows: peak memory, MiB", Decimals: 0},
		},
		Notes: "The time is that of the whole command, with its five seconds of watching the archive and its `silt check`. The memory is without Postgres's.",
	}
}

func (r restore) run(ctx context.Context, cl *rig.Cluster) (figures []float64, err error) {
	if err := createTopic(ctx, cl.Addr(), restoreTopic, r.partitions); err != nil {
		return nil, fmt.Errorf("create the topic: %w", err)
	}
	for _, rounds := range [][2]int64{{0, restoredRows}, {restoredRows, 10 * restoredRows}} {
		if err := r.write(ctx, cl, rounds[0], rounds[1]); err != nil {
			return nil, err
		}
		index, err := cl.Index(ctx)
		if err != nil {
			return nil, err
		}
		restored, err := cl.RestoreCopy(ctx, fmt.Sprint("restored", rounds[1]))
		if err != nil {
			return nil, err
		}
		// The one more partition is that of __consumer_offsets.
		if checked := fmt.Sprintf("Checked %s partitions", humanize.Comma(int64(r.partitions)+1)); !strings.Contains(restored.Output, checked) {
			return nil, fmt.Errorf("the restore did not report %q:\n%s", checked, restored.Output)
		}
		log.Printf("restored %.0f index rows in %v and %.0f MiB", index.Rows, restored.Elapsed, restored.PeakMiB)
		figures = append(figures, index.Rows, restored.Elapsed.Seconds(), restored.PeakMiB)
	}
	return figures, nil
}

// write gives each partition a record in each round of [from, to), and waits for a fold after each round.
func (r restore) write(ctx context.Context, cl *rig.Cluster, from, to int64) error {
	client, err := newProducer(cl.Addr(), restoreTopic, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	partitions := int64(r.partitions)
	for round := from; round < to; round++ {
		if err := produceAll(ctx, client, partitions, func(n int64) *kgo.Record { return &kgo.Record{Partition: int32(n)} }); err != nil {
			return err
		}
		if err := cl.AwaitDue(ctx, (round+1)*partitions); err != nil {
			return err
		}
	}
	return nil
}
