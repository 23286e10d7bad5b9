package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	keysTopic   = "keys"
	allExamined = `SELECT EXISTS (SELECT FROM cleanings WHERE examined_to = $1)`
)

// keys is the trial of one compacted partition with more keys than fit into the compactor's memory.
type keys struct {
	count    int64
	keyBytes int
}

func (k keys) String() string {
	return fmt.Sprintf("One core merges and compacts a partition in which %d keys of %d bytes were written twice", k.count, k.keyBytes)
}

func (keys) layout() layout {
	return layout{
		columns: []column{{"seconds", 1}, {"CPU seconds", 1}, {"peak memory, MiB", 0}, {"passes", 0}, {"records left", 0}},
		notes:   "A reader has found each key's second record, and nothing else.",
	}
}

// record returns the one that is written at an offset. Its value is that offset.
func (k keys) record(offset int64) *kgo.Record {
	key := make([]byte, k.keyBytes)
	binary.BigEndian.PutUint64(key, uint64(offset%k.count))
	return &kgo.Record{Key: key, Value: binary.BigEndian.AppendUint64(nil, uint64(offset))}
}

func (k keys) run(ctx context.Context, r *rig) ([]float64, error) {
	if err := k.write(ctx, r); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := r.startCompactor(ctx); err != nil {
		return nil, err
	}
	if err := r.until(ctx, allExamined, 2*k.count); err != nil {
		return nil, err
	}
	elapsed := time.Since(began)
	e, err := r.effort(ctx)
	if err != nil {
		return nil, err
	}
	// The old gateway may go on serving replaced slices for a moment.
	if err := r.replaceGateway(ctx); err != nil {
		return nil, err
	}
	var left int64
	err = replay(ctx, r.addr(), keysTopic, 0, 2*k.count, func(got *kgo.Record) error {
		offset := k.count + left
		if want := k.record(offset); got.Offset != offset || !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
			return fmt.Errorf("key %x with value %x came in place of the record at offset %d", got.Key, got.Value, offset)
		}
		left++
		return nil
	})
	return []float64{elapsed.Seconds(), e.cpuSeconds, e.peakMiB, e.keyPasses, float64(left)}, err
}

func (k keys) write(ctx context.Context, r *rig) error {
	// With any higher ratio, the records that are merged last could stay dirty.
	configs := map[string]*string{"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0")}
	if err := createTopicWith(ctx, r.addr(), keysTopic, 1, configs); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(r.addr(), keysTopic, kgo.MaxBufferedRecords(200_000)) // Enough tiny records to fill batches.
	if err != nil {
		return err
	}
	defer client.Close()
	if err := produceAll(ctx, client, 2*k.count, k.record); err != nil {
		return err
	}
	return r.awaitDue(ctx, 2*k.count)
}
