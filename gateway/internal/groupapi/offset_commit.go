package groupapi

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
)

const maxOffsetRetention = 100 * 365 * 24 * time.Hour

// OffsetCommit serves v0-10. v10 names topics by id. The leader epoch is not kept.
func (h *Handlers) OffsetCommit(ctx context.Context, r *api.Request, req *kmsg.OffsetCommitRequest) kmsg.Response {
	retention := time.Duration(min(max(req.RetentionTimeMillis, 0), maxOffsetRetention.Milliseconds())) * time.Millisecond
	var targets []api.OffsetTarget
	for _, t := range req.Topics {
		ref := api.TopicRef{Name: t.Topic, ID: t.TopicID, ByID: req.Version >= 10}
		targets = slices.Grow(targets, len(t.Partitions))
		for _, p := range t.Partitions {
			target := api.NewOffsetTarget(ref, p.Partition, p.Offset, p.Metadata)
			target.Ask.Retention, targets = retention, append(targets, target)
		}
	}
	api.Resolve(ctx, h.Topics, r, targets)
	api.DenyAll(targets, r.Permit.Group(req.Group))

	committer := group.Committer{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Version: req.Version}
	var err error
	if api.AnyCommittable(targets) {
		err = h.changeOffsets(ctx, r, req.Group, func(g *group.Group, env group.Env) (coordinator.Offsets, error) {
			return api.AdmitOffsets(g, env, committer, targets)
		})
	}

	resp := api.ResponseTo[*kmsg.OffsetCommitResponse](req)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.OffsetCommitResponseTopic{Topic: ref.Name, TopicID: ref.ID, Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, 0, to-from)}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: t.Index, ErrorCode: api.GroupCodes.Code(cmp.Or(t.Err, err, api.CheckOffsetMetadata(t)))})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}
