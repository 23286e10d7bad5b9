package adminapi

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/metadata/journal"
)

const maxPartitionsPerPage = 2000

// DescribeTopicPartitions serves v0. It gives what Metadata gives, in pages that are sorted by topic name.
func (h *Handlers) DescribeTopicPartitions(ctx context.Context, r *api.Request, req *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeTopicPartitionsResponse](req)
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	names, cursor, badCursor := pageNames(l, req)
	room := min(max(req.ResponsePartitionLimit, 1), maxPartitionsPerPage)
	routes := r.Routes(h.Members)
	for _, name := range names {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		t, err := l.FindNamed(name)
		if badCursor {
			err = kerr.InvalidRequest
		}
		topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
		topic.Topic, topic.ErrorCode = &name, api.MetadataCodes.Code(err)
		if !badCursor && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			topic.AuthorizedOperations = l.Permit.Operations(kmsg.ACLResourceTypeTopic, name)
		}
		if err != nil {
			resp.Topics = append(resp.Topics, topic)
			continue
		}
		var next int32
		if name == cursor.Topic {
			next = cursor.Partition
		}
		topic.TopicID, topic.IsInternal = t.ID, name == api.OffsetsTopic
		for ; int(next) < len(t.Partitions) && room > 0; next, room = next+1, room-1 {
			topic.Partitions = append(topic.Partitions, describedPartition(t, next, routes))
		}
		resp.Topics = append(resp.Topics, topic)
		if int(next) < len(t.Partitions) {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: next}
			break
		}
	}
	return resp
}

// pageNames returns the sorted names of the topics from the cursor on. If the cursor is invalid, it returns all the names in the
// request and sets bad.
func pageNames(l api.Lookup, req *kmsg.DescribeTopicPartitionsRequest) (names []string, cursor kmsg.DescribeTopicPartitionsRequestCursor, bad bool) {
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if req.Cursor != nil {
		cursor = *req.Cursor
		if cursor.Partition < 0 || len(names) > 0 && !slices.Contains(names, cursor.Topic) {
			return names, cursor, true
		}
	}
	if len(names) == 0 {
		for _, t := range l.All() {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	from, _ := slices.BinarySearch(names, cursor.Topic)
	return slices.Compact(names[from:]), cursor, false
}

func describedPartition(t *journal.Topic, index int32, routes *routing.Routes) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	replicas := routes.Replicas(t.Partitions[index].Shard, int(t.ReplicationFactor))
	p := kmsg.NewDescribeTopicPartitionsResponseTopicPartition()
	p.Partition, p.LeaderID, p.Replicas, p.ISR = index, replicas[0], replicas, replicas
	p.EligibleLeaderReplicas, p.LastKnownELR = []int32{}, []int32{}
	return p
}
