package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// OffsetFetch, v0-10. From v8 it takes many groups, and v10 names topics by id.
// "No offset" resets a consumer, so it is only ever an answer from Postgres, and never stands for a failure.

func (c *conn) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	resp := responseTo[*kmsg.OffsetFetchResponse](req)
	if req.Version >= 8 {
		for _, ask := range fewRepeats(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
			resp.Groups = append(resp.Groups, c.fetchGroupOffsets(ctx, req, ask))
		}
		return resp
	}

	ask := kmsg.NewOffsetFetchRequestGroup()
	if ask.Group = req.Group; req.Topics != nil || req.Version < 2 {
		ask.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		ask.Topics = append(ask.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	fetched := c.fetchGroupOffsets(ctx, req, ask)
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

func (c *conn) fetchGroupOffsets(ctx context.Context, req *kmsg.OffsetFetchRequest, ask kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	byID := req.Version >= 10
	var targets []offsetTarget
	for _, t := range ask.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, offsetTarget{ref: topicRef{name: t.Topic, id: t.TopicID, byID: byID}, index: p})
		}
	}
	targets = fewRepeats(targets, offsetTarget.key)
	var refused *kerr.Error
	err := c.inAnyGroup(ctx, ask.Group, func(g *group.Group, _ group.Env) { refused = g.AdmitFetch(ask.MemberID, ask.MemberEpoch) })
	switch err = cmp.Or(err, asError(refused)); {
	case err != nil:
	case ask.Topics == nil:
		targets, err = c.allOffsets(ctx, ask.Group, byID, req.RequireStable)
	default:
		err = c.readOffsets(ctx, ask.Group, targets, req.RequireStable)
	}

	fetched := kmsg.OffsetFetchResponseGroup{Group: ask.Group, ErrorCode: groupCodes.code(err)}
	if err != nil && req.Version >= 2 { // Before that, only partitions have an error code.
		return fetched
	}
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: ref.name, TopicID: ref.id}
		for _, t := range targets[from:to] {
			committed := cmp.Or(t.ask, &metadata.CommittedOffset{Offset: ledger.NoOffset})
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: t.index, Offset: int64(committed.Offset), LeaderEpoch: -1, Metadata: &committed.Metadata,
				ErrorCode: groupCodes.code(cmp.Or(err, t.err)),
			})
		}
		fetched.Topics = append(fetched.Topics, topic)
	})
	return fetched
}

// readOffsets gives each target its offset, if it has one.
func (c *conn) readOffsets(ctx context.Context, group string, targets []offsetTarget, stable bool) error {
	// A stale name could lead to the offsets of a topic that has been deleted.
	l := c.confirmTopics(ctx)
	if l.err != nil {
		return l.err
	}
	locate(l, targets)
	partitions := []metadata.TopicPartition{}
	for _, t := range targets {
		if t.err == nil {
			partitions = append(partitions, t.topicPartition())
		}
	}
	offsets, err := c.store.Offsets(ctx, group, partitions)
	for i := range targets {
		if t := &targets[i]; errors.Is(t.err, kerr.UnknownTopicOrPartition) {
			t.err = nil
		} else if t.err == nil && err == nil {
			t.ask, t.err = offsetOf(offsets, t.topicPartition(), stable)
		}
	}
	return err
}

// offsetOf returns nil if nothing is committed. A client that wants stable offsets must wait for an open transaction.
func offsetOf(offsets metadata.GroupOffsets, p metadata.TopicPartition, stable bool) (*metadata.CommittedOffset, error) {
	if stable && offsets.Pending[p] {
		return nil, kerr.UnstableOffsetCommit
	}
	if committed, ok := offsets.Committed[p]; ok {
		return &committed, nil
	}
	return nil, nil
}

// allOffsets returns a target for each of a group's offsets whose topic still exists.
func (c *conn) allOffsets(ctx context.Context, group string, byID, stable bool) ([]offsetTarget, error) {
	offsets, err := c.store.Offsets(ctx, group, nil)
	if err != nil {
		return nil, err
	}
	l := c.confirmTopics(ctx)
	if l.err != nil {
		return nil, l.err
	}
	var targets []offsetTarget
	for p := range offsets.Committed {
		if t := c.store.TopicByID(p.Topic); t != nil && l.permit.mayOnTopic(describe, t.Name) {
			target := offsetTarget{ref: topicRef{name: t.Name, id: t.ID, byID: byID}, index: p.Partition}
			target.ask, target.err = offsetOf(offsets, p, stable)
			targets = append(targets, target)
		}
	}
	slices.SortFunc(targets, func(a, b offsetTarget) int {
		return cmp.Or(strings.Compare(a.ref.name, b.ref.name), cmp.Compare(a.index, b.index))
	})
	return targets, nil
}
