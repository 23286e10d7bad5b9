package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
)

// OffsetDelete serves v0. It keeps the offsets of topics to which the group is subscribed.
func (h *Handlers) OffsetDelete(ctx context.Context, r *api.Request, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	var targets []api.OffsetTarget
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, api.OffsetTarget{Ref: api.TopicRef{Name: t.Topic}, Index: p.Partition})
		}
	}
	api.Resolve(ctx, h.Topics, r, targets)

	err := h.changeOffsets(ctx, r, req.Group, func(g *group.Group, env group.Env) (coordinator.Offsets, error) {
		return admitDeletions(g, env, targets)
	})

	resp := api.ResponseTo[*kmsg.OffsetDeleteResponse](req)
	resp.ErrorCode = api.GroupCodes.Code(err)
	if err != nil {
		return resp
	}
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: ref.Name}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetDeleteResponseTopicPartition{Partition: t.Index, ErrorCode: api.GroupCodes.Code(t.Err)})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func admitDeletions(g *group.Group, env group.Env, targets []api.OffsetTarget) (coordinator.Offsets, error) {
	subscribed, refused := g.AdmitOffsetDelete(env)
	if refused != nil {
		return nil, refused
	}
	offsets := coordinator.Offsets{}
	for i := range targets {
		switch t := &targets[i]; {
		case t.Err != nil:
		case subscribed(t.Topic.Name):
			t.Err = kerr.GroupSubscribedToTopic
		default:
			offsets[t.TopicPartition()] = nil
		}
	}
	return offsets, nil
}
