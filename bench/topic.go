package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// createTopic returns once every partition serves. Kafka answers sooner, and a client that
// came too early would spend its round backing off.
func createTopic(ctx context.Context, addr, topic string, partitions int32) error {
	return createTopicWith(ctx, addr, topic, partitions, nil)
}

func createTopicWith(ctx context.Context, addr, topic string, partitions int32, configs map[string]*string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(pollInterval))
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.CreateTopic(ctx, partitions, -1, configs, topic); err != nil {
		return err
	}
	return await(ctx, func() error {
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err != nil {
			return err
		}
		if listed := len(ends[topic]); listed != int(partitions) {
			return fmt.Errorf("%d of %d partitions are listed", listed, partitions)
		}
		return ends.Error()
	})
}

func topicID(ctx context.Context, admin *kadm.Client, topic string) ([16]byte, error) {
	topics, err := admin.ListTopics(ctx, topic)
	if err != nil {
		return [16]byte{}, err
	}
	return topics[topic].ID, topics.Error()
}

func deleteTopic(ctx context.Context, addr, topic string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer admin.Close()
	_, err = admin.DeleteTopic(ctx, topic)
	return err
}
