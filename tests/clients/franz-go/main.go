// Command franz-go uses a cluster through franz-go, for tests/compat.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/tests/clients/internal/cli"
)

func main() { cli.Main(client{}) }

type client struct{}

func (client) Produce(ctx context.Context, args cli.Produce) error {
	options := []kgo.Opt{
		kgo.SeedBrokers(args.Brokers...), kgo.DefaultProduceTopic(args.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected(),
	}
	transactional := args.TransactionalID != ""
	if transactional {
		options = append(options, kgo.TransactionalID(args.TransactionalID))
	}
	producer, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer producer.Close()
	if transactional {
		if err := producer.BeginTransaction(); err != nil {
			return err
		}
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	flush := func() error { return errors.Join(producer.Flush(ctx), context.Cause(ctx)) }
	send := func(partition int32, value []byte) error {
		producer.Produce(ctx, &kgo.Record{Partition: partition, Value: value}, func(_ *kgo.Record, err error) {
			if err != nil {
				fail(err)
			}
		})
		return context.Cause(ctx)
	}
	commit := func() error {
		if err := flush(); err != nil {
			return err
		}
		if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
		return producer.BeginTransaction()
	}
	if err := args.Follow(send, commit); err != nil {
		return err
	}
	return flush()
}

func (client) Consume(ctx context.Context, args cli.Consume) error {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(args.Brokers...), kgo.ConsumeTopics(args.Topic),
		kgo.ConsumerGroup(args.Group), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			fmt.Printf("%d\t%s\n", r.Partition, r.Value)
		}
	}
}
