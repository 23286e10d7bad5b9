package adminapi

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

const logDir = "/bucket"

// DescribeLogDirs serves v0-5. A gateway reports one folder, which stands for the bucket and has no stated capacity. It lists
// the partitions for which Metadata names the gateway as a replica, although the bucket holds each only once.
func (h *Handlers) DescribeLogDirs(ctx context.Context, r *api.Request, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeLogDirsResponse](req)
	if resp.ErrorCode = api.ReadCodes.Code(r.Permit.Cluster()); resp.ErrorCode != 0 {
		return resp
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	var err error
	dir.Topics, err = h.replicaSizes(ctx, r, req)
	dir.Dir, dir.ErrorCode = logDir, api.ReadCodes.Code(err)
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}

func (h *Handlers) replicaSizes(
	ctx context.Context, r *api.Request, req *kmsg.DescribeLogDirsRequest,
) (topics []kmsg.DescribeLogDirsResponseDirTopic, _ error) {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	arrived, l := time.Now(), api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if l.Err != nil {
		return nil, l.Err
	}
	var targets []api.Target[struct{}]
	for _, t := range req.Topics {
		targets = api.AppendTargets(targets, t.Topic, t.Partitions)
	}
	if req.Topics == nil {
		for _, t := range l.All() {
			targets = api.AppendTargets(targets, t.Name, everyPartition(t))
		}
	}
	targets, _ = api.Distinct(targets, api.Target[struct{}].Key)
	api.Locate(l, targets)
	routes := r.Routes(h.Members)
	targets = slices.DeleteFunc(targets, func(t api.Target[struct{}]) bool {
		return t.Err != nil || !slices.Contains(routes.Replicas(t.Partition.Shard, int(t.Topic.ReplicationFactor)), h.Members.NodeID())
	})
	partitions := make([]ledger.Partition, len(targets))
	for i, t := range targets {
		partitions[i] = t.Partition
	}
	sizes, err := h.Reader.Sizes(ctx, partitions, arrived)
	if err != nil {
		return nil, err
	}
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.DescribeLogDirsResponseDirTopic{Topic: ref.Name}
		for i := from; i < to; i++ {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: targets[i].Index, Size: sizes[i]})
		}
		topics = append(topics, topic)
	})
	return topics, nil
}

func everyPartition(t *journal.Topic) []int32 {
	indexes := make([]int32, len(t.Partitions))
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}
