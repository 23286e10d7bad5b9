// Command sarama uses a cluster through IBM's sarama, for tests/compat.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/silt/silt/tests/clients/internal/cli"
)

func main() { cli.Main(client{}) }

type client struct{}

func consumerConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return config
}

func (client) Read(ctx context.Context, args cli.Read) error {
	config := consumerConfig()
	config.Consumer.Fetch.Default = cmp.Or(args.FetchBytes, config.Consumer.Fetch.Default)
	config.Consumer.Return.Errors = true
	cluster, err := sarama.NewClient(args.Brokers, config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	offset, err := cluster.GetOffset(args.Topic, args.Partition, cmp.Or(args.Since, sarama.OffsetOldest))
	if err != nil {
		return err
	}
	consumer, err := sarama.NewConsumerFromClient(cluster)
	if err != nil {
		return err
	}
	defer consumer.Close()
	partition, err := consumer.ConsumePartition(args.Topic, args.Partition, offset)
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

func producerConfig(transactionalID string) *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	if transactionalID != "" {
		config.Producer.Transaction.ID = transactionalID
		config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	}
	return config
}

func (client) Produce(_ context.Context, args cli.Produce) error {
	config := producerConfig(args.TransactionalID)
	if err := config.Producer.Compression.UnmarshalText([]byte(args.Codec)); err != nil {
		return err
	}
	if args.Password != "" {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, args.TLS()
		config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, "admin", args.Password
	}
	producer, err := sarama.NewSyncProducer(args.Brokers, config)
	if err != nil {
		return err
	}
	defer producer.Close()

	var messages []*sarama.ProducerMessage
	send := func(partition int32, value []byte) error {
		messages = append(messages, &sarama.ProducerMessage{Topic: args.Topic, Partition: partition, Value: sarama.ByteEncoder(value)})
		return nil
	}
	end := func(commit bool) error {
		if err := producer.BeginTxn(); err != nil {
			return err
		}
		if err := producer.SendMessages(messages); err != nil {
			return err
		}
		messages = nil
		if commit {
			return producer.CommitTxn()
		}
		return producer.AbortTxn()
	}
	if err := args.Follow(send, end); err != nil {
		return err
	}
	return producer.SendMessages(messages)
}

// A handler is called with each record of a group's member.
type handler func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		h(session, message)
	}
	return nil
}

// join is a member of the group until the context ends.
func join(ctx context.Context, args cli.Consume, config *sarama.Config, h handler) error {
	group, err := sarama.NewConsumerGroup(args.Brokers, args.Group, config)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{args.Topic}, h)
	}
	return errors.Join(err, group.Close())
}

func (client) Consume(ctx context.Context, args cli.Consume) error {
	return join(ctx, args, consumerConfig(), func(session sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
		fmt.Printf("%d\t%s\n", message.Partition, message.Value)
		session.MarkMessage(message, "")
	})
}

// Copy is for a topic of one partition, since sarama handles each in a goroutine of its own.
func (client) Copy(ctx context.Context, args cli.Copy) error {
	producer, err := sarama.NewSyncProducer(args.Brokers, producerConfig(args.TransactionalID))
	if err != nil {
		return err
	}
	defer producer.Close()
	transact := func(message *sarama.ConsumerMessage) error {
		if err := producer.BeginTxn(); err != nil {
			return err
		}
		if _, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: args.To, Value: sarama.ByteEncoder(message.Value)}); err != nil {
			return err
		}
		if err := producer.AddMessageToTxn(message, args.Group, nil); err != nil {
			return err
		}
		return producer.CommitTxn()
	}

	config := consumerConfig()
	config.Consumer.Offsets.AutoCommit.Enable = false
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	err = join(ctx, args.Consume, config, func(_ sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
		if ctx.Err() != nil {
			return
		}
		args.Records--
		if failure = transact(message); failure != nil || args.Records == 0 {
			stop()
		}
	})
	return errors.Join(failure, err)
}

func (client) Admin(_ context.Context, args cli.Admin) error {
	admin, err := sarama.NewClusterAdmin(args.Brokers, sarama.NewConfig())
	if err != nil {
		return err
	}
	defer admin.Close()
	topics, err := admin.ListTopics()
	if err != nil {
		return err
	}
	topic := topics[args.Topic]
	fmt.Printf("%d\t%s\n", topic.NumPartitions, *topic.ConfigEntries["retention.ms"])
	compacted := &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 3, ConfigEntries: map[string]*string{"cleanup.policy": new("compact")}}
	return errors.Join(
		admin.CreatePartitions(args.Topic, topic.NumPartitions+1, nil, false),
		admin.IncrementalAlterConfig(sarama.TopicResource, args.Topic, map[string]sarama.IncrementalAlterConfigsEntry{"retention.ms": {Value: new("-1")}}, false),
		admin.CreateTopic(args.Topic+"-new", compacted, false),
		admin.DeleteTopic(args.Topic+"-old"),
	)
}
