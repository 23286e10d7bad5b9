// Command franz-go uses a cluster through franz-go, for tests/compat.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/tests/clients/internal/cli"
)

func main() { cli.Main(client{}) }

type client struct{}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func (client) Produce(ctx context.Context, args cli.Produce) error {
	options := []kgo.Opt{
		kgo.SeedBrokers(args.Brokers...), kgo.DefaultProduceTopic(args.Topic), kgo.ProducerBatchCompression(codecs[args.Codec]),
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
	end := func(commit bool) error {
		if err := flush(); err != nil {
			return err
		}
		if err := producer.EndTransaction(ctx, kgo.TransactionEndTry(commit)); err != nil {
			return err
		}
		return producer.BeginTransaction()
	}
	if err := args.Follow(send, end); err != nil {
		return err
	}
	return flush()
}

func (client) Read(ctx context.Context, args cli.Read) error {
	from := map[string]map[int32]kgo.Offset{args.Topic: {args.Partition: kgo.NewOffset().AfterMilli(args.Since)}}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(args.Brokers...), kgo.ConsumePartitions(from), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for range args.Records {
		r, err := next(ctx, consumer)
		if err != nil {
			return err
		}
		cli.Print(r.Offset, r.Key, r.Value)
	}
	return nil
}

type poller interface {
	PollRecords(context.Context, int) kgo.Fetches
}

func next(ctx context.Context, from poller) (*kgo.Record, error) {
	for {
		fetches := from.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		if records := fetches.Records(); len(records) > 0 {
			return records[0], nil
		}
	}
}

func memberOptions(args cli.Consume) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(args.Brokers...), kgo.ConsumeTopics(args.Topic),
		kgo.ConsumerGroup(args.Group), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}
}

func (client) Consume(ctx context.Context, args cli.Consume) error {
	consumer, err := kgo.NewClient(memberOptions(args)...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		r, err := next(ctx, consumer)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		fmt.Printf("%d\t%s\n", r.Partition, r.Value)
	}
}

func (client) Copy(ctx context.Context, args cli.Copy) error {
	session, err := kgo.NewGroupTransactSession(append(memberOptions(args.Consume), kgo.TransactionalID(args.TransactionalID))...)
	if err != nil {
		return err
	}
	defer session.Close()
	for range args.Records {
		r, err := next(ctx, session)
		if err != nil {
			return err
		}
		if err := session.Begin(); err != nil {
			return err
		}
		if err := session.ProduceSync(ctx, &kgo.Record{Topic: args.To, Value: r.Value}).FirstErr(); err != nil {
			return err
		}
		if committed, err := session.End(ctx, kgo.TryCommit); !committed {
			return errors.Join(errors.New("the transaction was not committed"), err)
		}
	}
	return nil
}

func (client) Admin(ctx context.Context, args cli.Admin) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(args.Brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	described, err := admin.DescribeTopicConfigs(ctx, args.Topic)
	if err != nil {
		return err
	}
	for _, config := range described[0].Configs {
		if config.Key == "retention.ms" {
			fmt.Printf("%d\t%s\n", len(topics[args.Topic].Partitions), config.MaybeValue())
		}
	}

	grown, err := admin.CreatePartitions(ctx, 1, args.Topic)
	if err := errors.Join(err, grown.Error()); err != nil {
		return err
	}
	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}}, args.Topic)
	if err != nil {
		return err
	}
	_, createErr := admin.CreateTopic(ctx, 2, 3, map[string]*string{"cleanup.policy": new("compact")}, args.Topic+"-new")
	_, deleteErr := admin.DeleteTopic(ctx, args.Topic+"-old")
	return errors.Join(altered[0].Err, createErr, deleteErr)
}
