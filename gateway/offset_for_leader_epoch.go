package gateway

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/metadata"
)

// OffsetForLeaderEpoch, v0-4. A log is never truncated, so whatever epoch is asked about lasts to its end.

func (c *conn) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	var targets []target[struct{}]
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, target[struct{}]{ref: topicRef{name: t.Topic}, index: p.Partition})
		}
	}
	logs := confirmedLogs(ctx, c, targets, time.Now())
	explainDeleted(ctx, c, targets, metadata.ErrNotFound)

	resp := responseTo[*kmsg.OffsetForLeaderEpochResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: ref.name}
		for i := from; i < to; i++ {
			p := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			if p.Partition, p.ErrorCode = targets[i].index, readCodes.code(targets[i].err); p.ErrorCode == 0 {
				p.EndOffset = int64(logs[i].Head)
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}
