package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// DescribeLogDirs, v0-5. A gateway has one folder, which stands for the bucket and has no capacity.
// It lists the partitions that Metadata calls it a replica of, though the bucket holds each once.

const logDir = "/bucket"

func (c *conn) describeLogDirs(ctx context.Context, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeLogDirsResponse](req)
	if resp.ErrorCode = readCodes.code(permitOf(ctx).cluster()); resp.ErrorCode != 0 {
		return resp
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	var err error
	dir.Topics, err = c.replicaSizes(ctx, req)
	dir.Dir, dir.ErrorCode = logDir, readCodes.code(err)
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}

func (c *conn) replicaSizes(ctx context.Context, req *kmsg.DescribeLogDirsRequest) (topics []kmsg.DescribeLogDirsResponseDirTopic, _ error) {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	arrived, l := time.Now(), c.confirmTopics(ctx)
	if l.err != nil {
		return nil, l.err
	}
	var targets []target[struct{}]
	for _, t := range req.Topics {
		targets = appendTargets(targets, t.Topic, t.Partitions)
	}
	if req.Topics == nil {
		for _, t := range l.all() {
			targets = appendTargets(targets, t.Name, everyPartition(t))
		}
	}
	targets, _ = distinct(targets, target[struct{}].key)
	locate(l, targets)
	routes := c.routes()
	targets = slices.DeleteFunc(targets, func(t target[struct{}]) bool {
		return t.err != nil || !slices.Contains(routes.Replicas(t.partition.Shard, int(t.topic.ReplicationFactor)), c.members.NodeID())
	})
	partitions := make([]ledger.Partition, len(targets))
	for i, t := range targets {
		partitions[i] = t.partition
	}
	sizes, err := c.reader.Sizes(ctx, partitions, arrived)
	if err != nil {
		return nil, err
	}
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.DescribeLogDirsResponseDirTopic{Topic: ref.name}
		for i := from; i < to; i++ {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: targets[i].index, Size: sizes[i]})
		}
		topics = append(topics, topic)
	})
	return topics, nil
}

func everyPartition(t *metadata.Topic) []int32 {
	indexes := make([]int32, len(t.Partitions))
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}
