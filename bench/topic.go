package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

// createTopic returns once every partition serves.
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
	return load.AwaitTopic(ctx, admin, topic, partitions)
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
