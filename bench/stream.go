package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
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
	return fmt.Sprintf("An idempotent producer and a consumer following: %s partitions, %s a round in keyed records of %s%s",
		humanize.Comma(int64(s.partitions)), humanize.IBytes(uint64(s.records.Bytes())), humanize.IBytes(uint64(s.records.ValueBytes)), s.remark)
}

// transfer may leave the consumer out.
func (s stream) transfer(ctx context.Context, addr, topic string, consumer bool) error {
	options := append([]kgo.Opt{kgo.SeedBrokers(addr)}, s.options...)
	_, err := load.Load{Options: options, Topic: topic, Records: s.records, NoConsumer: !consumer}.Run(ctx, ctx)
	return err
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

// consume checks every record, and tells arrived its number.
func (s stream) consume(ctx context.Context, addr, topic string, arrived func(n int64)) error {
	follower, err := load.Follow([]kgo.Opt{kgo.SeedBrokers(addr)}, topic, s.records, func(r *kgo.Record) { arrived(load.NumberOf(r)) })
	if err != nil {
		return err
	}
	defer follower.Close()
	return follower.Await(ctx, s.records.Count)
}
