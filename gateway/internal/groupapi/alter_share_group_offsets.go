package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/shares"
)

// AlterShareGroupOffsets serves v0. The group must be empty, and is created if there is none. After a negative offset, the group's
// configs choose where it starts.
func (h *Handlers) AlterShareGroupOffsets(ctx context.Context, r *api.Request, req *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	var targets []api.Target[int64]
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, api.Target[int64]{Ref: api.TopicRef{Name: t.Topic}, Index: p.Partition, Ask: &p.StartOffset})
		}
	}
	resp := api.ResponseTo[*kmsg.AlterShareGroupOffsetsResponse](req)
	if err := h.restartShares(ctx, r, req.GroupID, targets); err != nil {
		resp.ErrorCode, resp.ErrorMessage = api.GroupCodes.Explain(err)
		return resp
	}
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: ref.Name}
		if found := targets[from].Topic; found != nil {
			topic.TopicID = found.ID
		}
		for _, t := range targets[from:to] {
			p := kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: t.Index}
			p.ErrorCode, p.ErrorMessage = api.GroupCodes.Explain(t.Err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (h *Handlers) restartShares(ctx context.Context, r *api.Request, group string, targets []api.Target[int64]) error {
	if err := api.CheckGroup(r.Permit, group); err != nil {
		return err
	}
	if group == "" {
		return kerr.InvalidGroupID
	}
	if err := h.Groups.AllowNewKinds(ctx); err != nil {
		return err
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if l.Err != nil {
		return l.Err
	}
	api.Locate(l, targets)
	starts := map[shares.Key]ledger.Offset{}
	for _, t := range targets {
		if t.Err == nil {
			starts[shares.Key(t.TopicPartition())] = max(ledger.Offset(*t.Ask), ledger.NoOffset)
		}
	}
	return h.Coordinator.RestartShares(ctx, group, starts)
}
