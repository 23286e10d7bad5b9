package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

const (
	trickleTopic       = "trickle"
	trickleRecordBytes = 100
)

// trickle is the trial of many partitions that never fill a slice. At one pace they make the most slices,
// but their segments die whole. At several they leave segments partly dead, and those are rewritten.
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

func (trickle) layout() layout {
	return layout{
		columns: []column{
			{"slices per partition at the end", 1},
			{"most slices of a partition after any round", 0},
			{"writes per byte: by merges", 2},
			{"writes per byte: to free segments, done", 2},
			{"writes per byte: to free segments, due", 2},
			{"writes per byte: all", 2},
			{"peak memory, MiB", 0},
			{"CPU seconds per round", 2},
			{"intervals per round", 0},
		},
		notes: fmt.Sprintf("A cluster's rounds are %d intervals apart. Slower ones here mean more writes to free segments.", mergeWait),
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

func (t trickle) run(ctx context.Context, r *rig) ([]float64, error) {
	if err := createTopic(ctx, r.addr(), trickleTopic, t.partitions); err != nil {
		return nil, fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(r.addr(), trickleTopic, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := r.startCompactor(ctx); err != nil {
		return nil, err
	}

	sent := load.NewRecords(0, trickleRecordBytes)
	var i index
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
		if err := r.until(ctx, allMerged, sent.Count); err != nil {
			return nil, err
		}
		if i, err = r.index(ctx); err != nil {
			return nil, err
		}
		if mostRows = max(mostRows, i.mostRows); round%10 == 9 {
			log.Printf("%.0f slices after %d rounds", i.rows, round+1)
		}
	}
	intervals := float64(time.Since(began)) / float64(r.interval)
	e, err := r.effort(ctx)
	if err != nil {
		return nil, err
	}
	return []float64{
		i.rows / float64(t.partitions), mostRows,
		e.merged / i.bytes, e.rewritten / i.bytes, i.bytesToMove / i.bytes, (e.merged + e.rewritten + i.bytesToMove) / i.bytes,
		e.peakMiB, e.cpuSeconds / float64(t.merges), intervals / float64(t.merges),
	}, stream{partitions: t.partitions, records: sent}.consume(ctx, r.addr(), trickleTopic, func(int64) {})
}
