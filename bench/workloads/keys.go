package workloads

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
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

func (keys) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "seconds", Decimals: 1}, {Title: "CPU seconds", Decimals: 1}, {Title: "peak memory, MiB", Decimals: 0}, {Title: "passes", Decimals: 0}, {Title: "records left", Decimals: 0}},
		Notes:   "A reader has found each key's second record, and nothing else.",
	}
}

// record returns the record that is written at an offset. Its value is that offset.
func (k keys) record(offset int64) *kgo.Record {
	key := make([]byte, k.keyBytes)
	binary.BigEndian.PutUint64(key, uint64(offset%k.count))
	return &kgo.Record{Key: key, Value: binary.BigEndian.AppendUint64(nil, uint64(offset))}
}

func (k keys) run(ctx context.Context, cl *rig.Cluster) ([]float64, error) {
	if err := k.write(ctx, cl); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := cl.StartCompactor(ctx); err != nil {
		return nil, err
	}
	if err := cl.Until(ctx, allExamined, 2*k.count); err != nil {
		return nil, err
	}
	elapsed := time.Since(began)
	e, err := cl.Effort(ctx)
	if err != nil {
		return nil, err
	}
	// Read through a new gateway, since the old one may for a moment go on serving the slices that compaction replaced.
	if err := cl.ReplaceGateway(ctx); err != nil {
		return nil, err
	}
	var left int64
	err = replay(ctx, cl.Addr(), keysTopic, 0, 2*k.count, func(got *kgo.Record) error {
		offset := k.count + left
		if want := k.record(offset); got.Offset != offset || !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
			return fmt.Errorf("key %x with value %x came in place of the record at offset %d", got.Key, got.Value, offset)
		}
		left++
		return nil
	})
	return []float64{elapsed.Seconds(), e.CPUSeconds, e.PeakMiB, e.KeyPasses, float64(left)}, err
}

func (k keys) write(ctx context.Context, cl *rig.Cluster) error {
	// The dirty ratio is 0. With any higher ratio, the records that are merged last might never be compacted.
	configs := map[string]*string{"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0")}
	if err := createTopicWith(ctx, cl.Addr(), keysTopic, 1, configs); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(cl.Addr(), keysTopic, kgo.MaxBufferedRecords(200_000)) // The records are tiny, so it takes many to fill a batch.
	if err != nil {
		return err
	}
	defer client.Close()
	if err := produceAll(ctx, client, 2*k.count, k.record); err != nil {
		return err
	}
	return cl.AwaitDue(ctx, 2*k.count)
}
