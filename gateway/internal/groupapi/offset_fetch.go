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
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
)

// OffsetFetch serves v0-10. From v8 it takes many groups, and v10 names topics by id. The answer "no offset" resets a consumer,
// so it is given only when Postgres says so, and never after a failure.
func (h *Handlers) OffsetFetch(ctx context.Context, r *api.Request, req *kmsg.OffsetFetchRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	resp := api.ResponseTo[*kmsg.OffsetFetchResponse](req)
	if req.Version >= 8 {
		for _, ask := range api.FewRepeats(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
			resp.Groups = append(resp.Groups, h.fetchGroupOffsets(ctx, r, req, ask))
		}
		return resp
	}

	ask := kmsg.NewOffsetFetchRequestGroup()
	ask.Group = req.Group
	if req.Topics != nil || req.Version < 2 {
		ask.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		ask.Topics = append(ask.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	fetched := h.fetchGroupOffsets(ctx, r, req, ask)
	resp.ErrorCode = fetched.ErrorCode
	for _, t := range fetched.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h *Handlers) fetchGroupOffsets(
	ctx context.Context, r *api.Request, req *kmsg.OffsetFetchRequest, ask kmsg.OffsetFetchRequestGroup,
) kmsg.OffsetFetchResponseGroup {
	byID := req.Version >= 10
	var targets []api.OffsetTarget
	for _, t := range ask.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, api.OffsetTarget{Ref: api.TopicRef{Name: t.Topic, ID: t.TopicID, ByID: byID}, Index: p})
		}
	}
	targets = api.FewRepeats(targets, api.OffsetTarget.Key)
	var refused *kerr.Error
	err := h.inAnyGroup(ctx, r, ask.Group, func(g *group.Group, _ group.Env) { refused = g.AdmitFetch(ask.MemberID, ask.MemberEpoch) })
	switch err = cmp.Or(err, api.AsError(refused)); {
	case err != nil:
	case ask.Topics == nil:
		targets, err = h.allOffsets(ctx, r, ask.Group, byID, req.RequireStable)
	default:
		err = h.readOffsets(ctx, r, ask.Group, targets, req.RequireStable)
	}

	fetched := kmsg.OffsetFetchResponseGroup{Group: ask.Group, ErrorCode: api.GroupCodes.Code(err)}
	if err != nil && req.Version >= 2 { // Before v2, only partitions have an error code.
		return fetched
	}
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: ref.Name, TopicID: ref.ID}
		for _, t := range targets[from:to] {
			committed := cmp.Or(t.Ask, &groups.CommittedOffset{Offset: ledger.NoOffset})
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: t.Index, Offset: int64(committed.Offset), LeaderEpoch: -1, Metadata: &committed.Metadata,
				ErrorCode: api.GroupCodes.Code(cmp.Or(err, t.Err)),
			})
		}
		fetched.Topics = append(fetched.Topics, topic)
	})
	return fetched
}

// readOffsets gives each target its offset, if it has one.
func (h *Handlers) readOffsets(ctx context.Context, r *api.Request, group string, targets []api.OffsetTarget, stable bool) error {
	// Confirm the topics first, or a name could lead to the offsets of a topic that has been deleted.
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if l.Err != nil {
		return l.Err
	}
	api.Locate(l, targets)
	partitions := []groups.TopicPartition{}
	for _, t := range targets {
		if t.Err == nil {
			partitions = append(partitions, t.TopicPartition())
		}
	}
	offsets, err := h.Groups.Offsets(ctx, group, partitions)
	for i := range targets {
		if t := &targets[i]; errors.Is(t.Err, kerr.UnknownTopicOrPartition) {
			t.Err = nil
		} else if t.Err == nil && err == nil {
			t.Ask, t.Err = offsetOf(offsets, t.TopicPartition(), stable)
		}
	}
	return err
}

// offsetOf returns a partition's committed offset, or nil if it has none. If the client wants stable offsets and an open
// transaction has one pending, it returns an error that makes the client retry.
func offsetOf(offsets groups.Offsets, p groups.TopicPartition, stable bool) (*groups.CommittedOffset, error) {
	if stable && offsets.Pending[p] {
		return nil, kerr.UnstableOffsetCommit
	}
	if committed, ok := offsets.Committed[p]; ok {
		return &committed, nil
	}
	return nil, nil
}

// allOffsets returns a target for each of a group's offsets whose topic still exists.
func (h *Handlers) allOffsets(ctx context.Context, r *api.Request, group string, byID, stable bool) ([]api.OffsetTarget, error) {
	offsets, err := h.Groups.Offsets(ctx, group, nil)
	if err != nil {
		return nil, err
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if l.Err != nil {
		return nil, l.Err
	}
	var targets []api.OffsetTarget
	for p := range offsets.Committed {
		if t := h.Topics.ByID(p.Topic); t != nil && l.Permit.MayOnTopic(kmsg.ACLOperationDescribe, t.Name) {
			target := api.OffsetTarget{Ref: api.TopicRef{Name: t.Name, ID: t.ID, ByID: byID}, Index: p.Partition}
			target.Ask, target.Err = offsetOf(offsets, p, stable)
			targets = append(targets, target)
		}
	}
	slices.SortFunc(targets, func(a, b api.OffsetTarget) int {
		return cmp.Or(strings.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Index, b.Index))
	})
	return targets, nil
}
