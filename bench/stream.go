package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

// stream is the workload of an idempotent producer at full speed and a consumer that follows it, in no group.
type stream struct {
	partitions int32
	records    load.Records
	options    []kgo.Opt // For both clients.
	remark     string    // What the options mean.
}

func (s stream) String() string {
	return fmt.Sprintf("An idempotent producer and a consumer following: %d partitions, %s a round in keyed records of %s%s",
		s.partitions, humanize.IBytes(uint64(s.records.Bytes())), humanize.IBytes(uint64(s.records.ValueBytes)), s.remark)
}

// transfer may leave the consumer out.
func (s stream) transfer(ctx context.Context, addr, topic string, consumer bool) error {
	options := append([]kgo.Opt{kgo.SeedBrokers(addr)}, s.options...)
	if _, err := (load.Load{Options: options, Topic: topic, Records: s.records, NoConsumer: !consumer}).Run(ctx, ctx); err != nil {
		return err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	return s.checkLength(ctx, client, topic)
}

func newProducer(addr, topic string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()))...)
}

// produceAll sends records at full speed, and returns once all are acknowledged.
func produceAll(ctx context.Context, client *kgo.Client, count int64, record func(n int64) *kgo.Record) error {
	return load.Send(ctx, client, func(yield func(*kgo.Record) bool) {
		for n := range count {
			if !yield(record(n)) {
				return
			}
		}
	}, func(*kgo.Record) {})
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
	if stored != s.records.Count {
		return fmt.Errorf("the topic holds %d records, but %d were sent", stored, s.records.Count)
	}
	return nil
}

// consume checks every record, and tells arrived its number.
func (s stream) consume(ctx context.Context, addr, topic string, arrived func(n int64)) error {
	follower, err := load.Follow([]kgo.Opt{kgo.SeedBrokers(addr)}, topic, s.records, func(r *kgo.Record) { arrived(load.NumberOf(r)) })
	if err != nil {
		return err
	}
	defer follower.Close()
	return follower.Await(ctx, s.records.Count)
}
