package workloads

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

// createTopic creates a topic, and returns once every partition answers.
func createTopic(ctx context.Context, addr, topic string, partitions int32) error {
	return createTopicWith(ctx, addr, topic, partitions, nil)
}

func createTopicWith(ctx context.Context, addr, topic string, partitions int32, configs map[string]*string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(rig.PollInterval))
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

// endOffsets returns the end of each of a topic's partitions, the longest first.
func endOffsets(ctx context.Context, addr, topic string) ([]kadm.ListedOffset, error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return nil, fmt.Errorf("list the end offsets: %w", err)
	}
	if len(ends[topic]) == 0 {
		return nil, fmt.Errorf("topic %s has no partitions", topic)
	}
	return slices.SortedFunc(maps.Values(ends[topic]), func(a, b kadm.ListedOffset) int { return cmp.Compare(b.Offset, a.Offset) }), nil
}

// beginFleetRound replaces the gateways that the round before took away, and creates a topic.
func beginFleetRound(ctx context.Context, f *rig.Fleet, topic string, partitions int32) error {
	if err := f.Fill(ctx); err != nil {
		return err
	}
	if err := createTopic(ctx, f.Addr(), topic, partitions); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	return nil
}
