package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

// stream is the workload of an idempotent producer at full speed and a consumer that follows it, in no group.
type stream struct {
	partitions int32
	records    load.Records
	options    []kgo.Opt // For both clients.
	remark     string    // Describes the options, for the caption.
}

func (s stream) String() string {
	return fmt.Sprintf("An idempotent producer and a consumer following: %s partitions, %s a round in keyed records of %s%s",
		humanize.Comma(int64(s.partitions)), humanize.IBytes(uint64(s.records.Bytes())), humanize.IBytes(uint64(s.records.ValueBytes)), s.remark)
}

// transfer produces the records at full speed. If consumer is set, a consumer follows and checks them.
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

// consume reads and checks every record, and calls arrived with each one's number.
func (s stream) consume(ctx context.Context, addr, topic string, arrived func(n int64)) error {
	follower, err := load.Follow([]kgo.Opt{kgo.SeedBrokers(addr)}, topic, s.records, func(r *kgo.Record) { arrived(load.NumberOf(r)) })
	if err != nil {
		return err
	}
	defer follower.Close()
	return follower.Await(ctx, s.records.Count)
}

// ingest writes the records to a new topic, and waits until they are due to be merged. It returns how long the producer took.
func (s stream) ingest(ctx context.Context, cl *rig.Cluster, topic string) (time.Duration, error) {
	if err := createTopic(ctx, cl.Addr(), topic, s.partitions); err != nil {
		return 0, fmt.Errorf("create the topic: %w", err)
	}
	began := time.Now()
	if err := s.transfer(ctx, cl.Addr(), topic, false); err != nil {
		return 0, err
	}
	elapsed := time.Since(began)
	return elapsed, cl.AwaitDue(ctx, s.records.Count)
}

// replay visits a partition's records from its start up to end. The record at end-1 must exist, or replay waits for it and fails.
func replay(ctx context.Context, addr, topic string, partition int32, end int64, visit func(*kgo.Record) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return err
	}
	defer client.Close()
	for next := int64(0); next < end; {
		pollCtx, cancel := context.WithTimeout(ctx, stallTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read partition %d at offset %d of %d: %w", partition, next, end, err)
		}
		for record := range fetches.RecordsAll() {
			if err := visit(record); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", partition, record.Offset, err)
			}
			next = record.Offset + 1
		}
	}
	return nil
}
