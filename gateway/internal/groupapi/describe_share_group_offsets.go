package groupapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/shares"
)

type shareStates = map[shares.Key]*sharestate.State

// DescribeShareGroupOffsets serves v0-1. v1 brings the lag. A group that is no share group has no offsets.
func (h *Handlers) DescribeShareGroupOffsets(ctx context.Context, r *api.Request, req *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	resp := api.ResponseTo[*kmsg.DescribeShareGroupOffsetsResponse](req)
	for _, ask := range api.FewRepeats(req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) string { return g.GroupID }) {
		described := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: ask.GroupID}
		var err error
		described.Topics, err = h.describeShareOffsets(ctx, r, ask)
		described.ErrorCode, described.ErrorMessage = api.GroupCodes.Explain(err)
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}

func (h *Handlers) describeShareOffsets(
	ctx context.Context, r *api.Request, ask kmsg.DescribeShareGroupOffsetsRequestGroup,
) (topics []kmsg.DescribeShareGroupOffsetsResponseGroupTopic, _ error) {
	if err := r.Permit.Group(ask.GroupID); err != nil {
		return nil, err
	}
	states, err := h.Coordinator.ShareStates(ctx, ask.GroupID)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if l.Err != nil {
		return nil, l.Err
	}
	var targets []api.Target[struct{}]
	for _, t := range ask.Topics {
		targets = api.AppendTargets(targets, t.Topic, t.Partitions)
	}
	if ask.Topics == nil {
		targets = h.allShareTargets(r.Permit, states)
	}
	targets = api.FewRepeats(targets, api.Target[struct{}].Key)
	api.Locate(l, targets)
	logs := api.ConfirmedLogs(ctx, h.Reader, targets, r.Arrived)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: ref.Name}
		if found := targets[from].Topic; found != nil {
			topic.TopicID = found.ID
		}
		for i := from; i < to; i++ {
			topic.Partitions = append(topic.Partitions, describedSharePartition(targets[i], states, logs[i]))
		}
		topics = append(topics, topic)
	})
	return topics, nil
}

// allShareTargets returns a target for each share partition whose topic exists, and may be described.
func (h *Handlers) allShareTargets(p api.Permit, states shareStates) (targets []api.Target[struct{}]) {
	for key := range states {
		if t := h.Topics.ByID(key.Topic); t != nil && p.MayOnTopic(kmsg.ACLOperationDescribe, t.Name) {
			targets = api.AppendTargets(targets, t.Name, []int32{key.Partition})
		}
	}
	slices.SortFunc(targets, func(a, b api.Target[struct{}]) int {
		return cmp.Or(strings.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Index, b.Index))
	})
	return targets
}

func describedSharePartition(t api.Target[struct{}], states shareStates, log ledger.Log) kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition {
	p := kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: t.Index, StartOffset: -1, LeaderEpoch: -1, Lag: -1}
	if t.Err != nil {
		if !errors.Is(t.Err, kerr.UnknownTopicOrPartition) {
			p.ErrorCode, p.ErrorMessage = api.GroupCodes.Explain(t.Err)
		}
		return p
	}
	switch state, stored := states[shares.Key(t.TopicPartition())]; {
	case stored && state == nil:
		p.ErrorCode, p.ErrorMessage = kerr.UnknownServerError.Code, new(sharestate.ErrUnreadable.Error())
	case stored && state.Started():
		p.StartOffset, p.Lag = int64(state.Start), int64(state.Lag(log))
	}
	return p
}
