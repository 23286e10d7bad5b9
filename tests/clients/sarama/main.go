// Command sarama uses a cluster through IBM's sarama, for tests/compat.
package main

import (
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/silt/silt/tests/clients/internal/cli"
)

func main() { cli.Main(client{}) }

type client struct{}

func (client) Read(ctx context.Context, args cli.Read) error {
	config := sarama.NewConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Fetch.Default = args.FetchBytes
	config.Consumer.Return.Errors = true
	consumer, err := sarama.NewConsumer(args.Brokers, config)
	if err != nil {
		return err
	}
	defer consumer.Close()
	partition, err := consumer.ConsumePartition(args.Topic, args.Partition, sarama.OffsetOldest)
	if err != nil {
		return err
	}
	defer partition.Close()

	for range args.Records {
		select {
		case message, open := <-partition.Messages():
			if !open {
				return errors.New("sarama gave up on the partition")
			}
			cli.Print(message.Offset, message.Key, message.Value)
		case err := <-partition.Errors():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
