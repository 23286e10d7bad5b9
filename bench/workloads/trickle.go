package workloads

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	trickleTopic       = "trickle"
	trickleRecordBytes = 100
)

// trickle is the trial of many partitions that each get too little to fill a slice. If all get records at the same pace, they make
// the most slices, but every slice of a segment dies at the same time. At different paces they leave segments partly dead, and the
// compactor has to rewrite those.
type trickle struct {
	partitions int32
	merges     int
	slowest    int // Partition p gets a record every 1 + p%slowest rounds.
}

func (t trickle) String() string {
	pace := "in every round"
	if t.slowest > 1 {
		pace = fmt.Sprintf("once in 1 to %d rounds", t.slowest)
	}
	return fmt.Sprintf("%d partitions each get a record of %d bytes %s, for %d rounds of merges", t.partitions, trickleRecordBytes, pace, t.merges)
}

func (trickle) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "slices per partition at the end", Decimals: 1},
			{Title: "most slices of a partition after any round", Decimals: 0},
			{Title: "writes per byte: by merges", Decimals: 2},
			{Title: "writes per byte: to free segments, done", Decimals: 2},
			{Title: "writes per byte: to free segments, due", Decimals: 2},
			{Title: "writes per byte: all", Decimals: 2},
			{Title: "peak memory, MiB", Decimals: 0},
			{Title: "CPU seconds per round", Decimals: 2},
			{Title: "intervals per round", Decimals: 0},
		},
		Notes: fmt.Sprintf("A cluster's rounds are %d intervals apart. Slower ones here mean more writes to free segments.", rig.MergeWait),
	}
}

// due returns the partitions that get a record before a round.
func (t trickle) due(round int) (partitions []int32) {
	for p := range t.partitions {
		if round%(1+int(p)%t.slowest) == 0 {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

func (t trickle) run(ctx context.Context, cl *rig.Cluster) ([]float64, error) {
	if err := createTopic(ctx, cl.Addr(), trickleTopic, t.partitions); err != nil {
		return nil, fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(cl.Addr(), trickleTopic, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := cl.StartCompactor(ctx); err != nil {
		return nil, err
	}

	sent := load.NewRecords(0, trickleRecordBytes)
	var i rig.Index
	var mostRows float64
	began := time.Now()
	for round := range t.merges {
		due := t.due(round)
		err := produceAll(ctx, client, int64(len(due)), func(n int64) *kgo.Record {
			record := sent.Record(sent.Count + n)
			record.Partition = due[n]
			return record
		})
		if err != nil {
			return nil, err
		}
		sent.Count += int64(len(due))
		if err := cl.Until(ctx, rig.AllMerged, sent.Count); err != nil {
			return nil, err
		}
		if i, err = cl.Index(ctx); err != nil {
			return nil, err
		}
		mostRows = max(mostRows, i.MostRows)
		if round%10 == 9 {
			log.Printf("%.0f slices after %d rounds", i.Rows, round+1)
		}
	}
	intervals := float64(time.Since(began)) / float64(cl.Interval)
	e, err := cl.Effort(ctx)
	if err != nil {
		return nil, err
	}
	return []float64{
		i.Rows / float64(t.partitions), mostRows,
		e.Merged / i.Bytes, e.Rewritten / i.Bytes, i.BytesToMove / i.Bytes, (e.Merged + e.Rewritten + i.BytesToMove) / i.Bytes,
		e.PeakMiB, e.CPUSeconds / float64(t.merges), intervals / float64(t.merges),
	}, stream{partitions: t.partitions, records: sent}.consume(ctx, cl.Addr(), trickleTopic, func(int64) {})
}
