package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// stallTimeout is how long the consumer waits for a record before it takes the rest for lost.
const stallTimeout = time.Minute

// stream is the workload of an idempotent producer at full speed and a consumer that follows it, in no group.
type stream struct {
	partitions int32
	records    records
}

func (s stream) String() string {
	return fmt.Sprintf("An idempotent producer and a consumer following: %d partitions, %s a round in keyed records of %s",
		s.partitions, humanize.IBytes(uint64(s.records.totalBytes())), humanize.IBytes(uint64(s.records.valueBytes)))
}

func (s stream) transfer(ctx context.Context, addr, topic string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.produce(ctx, addr, topic) })
	g.Go(func() error { return s.consume(ctx, addr, topic, func(int64) {}) })
	return g.Wait()
}

func newProducer(addr, topic string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()))...)
}

func (s stream) produce(ctx context.Context, addr, topic string) error {
	client, err := newProducer(addr, topic)
	if err != nil {
		return err
	}
	defer client.Close()

	if err := produceAll(ctx, client, s.records.count, s.records.record); err != nil {
		return err
	}
	return s.checkLength(ctx, client, topic)
}

// produceAll sends records at full speed, and returns once all are acknowledged.
func produceAll(ctx context.Context, client *kgo.Client, count int64, record func(n int64) *kgo.Record) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	acknowledged := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("produce: %w", err))
		}
	}
	for n := int64(0); n < count && ctx.Err() == nil; n++ {
		client.Produce(ctx, record(n), acknowledged)
	}
	_ = client.Flush(ctx) // It fails only when ctx ends, and the cause says more.
	return context.Cause(ctx)
}

// checkLength finds duplicates at the very end of a partition, which the consumer may stop short of.
func (s stream) checkLength(ctx context.Context, client *kgo.Client, topic string) error {
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err != nil {
		return fmt.Errorf("list the end offsets: %w", err)
	}
	var stored int64
	for _, end := range ends[topic] {
		if end.Err != nil {
			return fmt.Errorf("list the end offset of partition %d: %w", end.Partition, end.Err)
		}
		stored += end.Offset
	}
	if stored != s.records.count {
		return fmt.Errorf("the topic holds %d records, but %d were sent", stored, s.records.count)
	}
	return nil
}

// consume checks every record, and tells arrived its number.
func (s stream) consume(ctx context.Context, addr, topic string, arrived func(n int64)) error {
	starts := map[int32]kgo.Offset{}
	for partition := range s.partitions {
		starts[partition] = kgo.NewOffset().At(0)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))
	if err != nil {
		return err
	}
	defer client.Close()

	for c := newChecker(s.records); c.missing > 0; {
		pollCtx, cancel := context.WithTimeout(ctx, stallTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consume, with %d records missing: %w", c.missing, err)
		}
		for r := range fetches.RecordsAll() {
			if err := c.check(r); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
			}
			arrived(numberOf(r))
		}
	}
	return nil
}
