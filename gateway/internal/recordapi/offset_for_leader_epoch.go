package recordapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/metadata"
)

// OffsetForLeaderEpoch serves v0-4. A log is never truncated, so every epoch ends at the partition's head.
func (h *Handlers) OffsetForLeaderEpoch(ctx context.Context, r *api.Request, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	var targets []api.Target[struct{}]
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, api.Target[struct{}]{Ref: api.TopicRef{Name: t.Topic}, Index: p.Partition})
		}
	}
	arrived := time.Now()
	api.Resolve(ctx, h.Topics, r, targets)
	logs := api.ConfirmedLogs(ctx, h.Reader, targets, arrived)
	api.ExplainDeleted(ctx, h.Topics, r.Permit, targets, metadata.ErrNotFound)

	resp := api.ResponseTo[*kmsg.OffsetForLeaderEpochResponse](req)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: ref.Name}
		for i := from; i < to; i++ {
			p := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			p.Partition, p.ErrorCode = targets[i].Index, api.ReadCodes.Code(targets[i].Err)
			if p.ErrorCode == 0 {
				p.EndOffset = int64(logs[i].Head)
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}
