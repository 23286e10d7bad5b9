// Command kafka-go uses a cluster through Segment's kafka-go, for tests/compat.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"

	"github.com/silt/silt/tests/clients/internal/cli"
)

func main() { cli.Main(client{}) }

type client struct{}

// Read also prints transactions' markers and aborted records, which kafka-go's Reader does not tell from others.
func (client) Read(ctx context.Context, args cli.Read) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: args.Brokers, Topic: args.Topic, Partition: int(args.Partition),
		IsolationLevel: kafka.ReadCommitted, MaxBytes: int(args.FetchBytes),
		MaxWait: 2 * time.Second, // Close waits for the fetch that is under way.
		// The Reader only logs most errors, and tries again.
		ErrorLogger: kafka.LoggerFunc(func(format string, values ...any) { fail(fmt.Errorf(format, values...)) }),
	})
	defer reader.Close()
	if args.Since != 0 {
		if err := reader.SetOffsetAt(ctx, time.UnixMilli(args.Since)); err != nil {
			return err
		}
	}

	for range args.Records {
		message, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		cli.Print(message.Offset, message.Key, message.Value)
	}
	return nil
}

// Produce waits for no acknowledgement, which is the Writer's default.
func (client) Produce(ctx context.Context, args cli.Produce) error {
	if args.TransactionalID != "" {
		return errors.ErrUnsupported
	}
	writer := &kafka.Writer{
		Addr: kafka.TCP(args.Brokers...), Topic: args.Topic,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int { return message.Partition }),
	}
	if err := writer.Compression.UnmarshalText([]byte(args.Codec)); err != nil {
		return err
	}
	if args.Password != "" {
		writer.Transport = &kafka.Transport{TLS: args.TLS(), SASL: plain.Mechanism{Username: "admin", Password: args.Password}}
	}
	var messages []kafka.Message
	if err := args.Follow(func(partition int32, value []byte) error {
		messages = append(messages, kafka.Message{Partition: int(partition), Value: value})
		return nil
	}, nil); err != nil {
		return err
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func (client) Consume(ctx context.Context, args cli.Consume) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: args.Brokers, Topic: args.Topic, GroupID: args.Group})
	defer reader.Close()
	for {
		message, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		fmt.Printf("%d\t%s\n", message.Partition, message.Value)
	}
}

// Copy cannot be done: the Writer has no transactions.
func (client) Copy(context.Context, cli.Copy) error { return errors.ErrUnsupported }

func (client) Admin(ctx context.Context, args cli.Admin) error {
	admin := &kafka.Client{Addr: kafka.TCP(args.Brokers...)}
	metadata, err := admin.Metadata(ctx, &kafka.MetadataRequest{})
	if err != nil {
		return err
	}
	var partitions int32
	for _, topic := range metadata.Topics {
		if topic.Name == args.Topic {
			partitions = int32(len(topic.Partitions))
		}
	}
	described, err := admin.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
		{ResourceType: kafka.ResourceTypeTopic, ResourceName: args.Topic, ConfigNames: []string{"retention.ms"}},
	}})
	if err != nil {
		return err
	}
	fmt.Printf("%d\t%s\n", partitions, described.Resources[0].ConfigEntries[0].ConfigValue)

	grown, err := admin.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{
		Topics: []kafka.TopicPartitionsConfig{{Name: args.Topic, Count: partitions + 1}},
	})
	if err != nil {
		return err
	}
	altered, err := admin.IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{
		Resources: []kafka.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: args.Topic,
			Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: "retention.ms", Value: "-1"}},
		}},
	})
	if err != nil {
		return err
	}
	created, err := admin.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: args.Topic + "-new", NumPartitions: 2, ReplicationFactor: 3,
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: "cleanup.policy", ConfigValue: "compact"}},
	}}})
	if err != nil {
		return err
	}
	deleted, err := admin.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{args.Topic + "-old"}})
	if err != nil {
		return err
	}
	return errors.Join(grown.Errors[args.Topic], altered.Resources[0].Error, created.Errors[args.Topic+"-new"], deleted.Errors[args.Topic+"-old"])
}
