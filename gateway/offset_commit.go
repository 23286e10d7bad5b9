package gateway

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/coordinator"
	"github.com/silt/silt/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// OffsetCommit, v0-10, and OffsetDelete, v0. v10 names topics by id. The leader epoch is not kept.

const (
	maxOffsetMetadata  = 4096
	maxOffsetRetention = 100 * 365 * 24 * time.Hour
)

type offsetTarget = target[metadata.CommittedOffset]

func (t target[Ask]) topicPartition() metadata.TopicPartition {
	return metadata.TopicPartition{Topic: t.topic.ID, Partition: t.index}
}

func newOffsetTarget(ref topicRef, partition int32, offset int64, text *string) offsetTarget {
	return offsetTarget{ref: ref, index: partition, ask: &metadata.CommittedOffset{
		Offset: ledger.Offset(offset), Metadata: *cmp.Or(text, new(string)),
	}}
}

func (c *conn) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) kmsg.Response {
	retention := time.Duration(min(max(req.RetentionTimeMillis, 0), maxOffsetRetention.Milliseconds())) * time.Millisecond
	var targets []offsetTarget
	for _, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 10}
		for _, p := range t.Partitions {
			target := newOffsetTarget(ref, p.Partition, p.Offset, p.Metadata)
			target.ask.Retention, targets = retention, append(targets, target)
		}
	}
	resolve(ctx, c, targets)

	committer := group.Committer{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Version: req.Version}
	err := checkGroupIDLength(req.Group)
	if err == nil && slices.ContainsFunc(targets, func(t offsetTarget) bool { return t.err == nil }) {
		var refused error
		err = c.groups.ChangeOffsets(ctx, req.Group, func(g *group.Group, env group.Env) (offsets coordinator.Offsets) {
			offsets, refused = admitOffsets(g, env, committer, targets)
			return offsets
		})
		err = cmp.Or(err, refused)
	}

	resp := responseTo[*kmsg.OffsetCommitResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.OffsetCommitResponseTopic{Topic: ref.name, TopicID: ref.id}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: t.index, ErrorCode: groupCodes.code(cmp.Or(t.err, err))})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

// admitOffsets returns the offsets that a group takes, or why it takes none. It fails a target whose metadata is too long.
func admitOffsets(g *group.Group, env group.Env, committer group.Committer, targets []offsetTarget) (coordinator.Offsets, error) {
	allows, refused := g.AdmitCommit(env, committer)
	if refused != nil {
		return nil, refused
	}
	offsets := coordinator.Offsets{}
	for i := range targets {
		switch t := &targets[i]; {
		case t.err != nil:
		case len(t.ask.Metadata) > maxOffsetMetadata:
			t.err = kerr.OffsetMetadataTooLarge
		case !allows(t.topic.ID, t.index):
			return nil, kerr.StaleMemberEpoch
		default:
			offsets[t.topicPartition()] = t.ask
		}
	}
	return offsets, nil
}

func (c *conn) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	var targets []offsetTarget
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, offsetTarget{ref: topicRef{name: t.Topic}, index: p.Partition})
		}
	}
	resolve(ctx, c, targets)

	err := checkGroupID(req.Group)
	if err == nil {
		var refused error
		err = c.groups.ChangeOffsets(ctx, req.Group, func(g *group.Group, env group.Env) (offsets coordinator.Offsets) {
			offsets, refused = admitDeletions(g, env, targets)
			return offsets
		})
		err = cmp.Or(err, refused)
	}

	resp := responseTo[*kmsg.OffsetDeleteResponse](req)
	if resp.ErrorCode = groupCodes.code(err); err != nil {
		return resp
	}
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: ref.name}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetDeleteResponseTopicPartition{Partition: t.index, ErrorCode: groupCodes.code(t.err)})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func admitDeletions(g *group.Group, env group.Env, targets []offsetTarget) (coordinator.Offsets, error) {
	subscribed, refused := g.AdmitOffsetDelete(env)
	if refused != nil {
		return nil, refused
	}
	offsets := coordinator.Offsets{}
	for i := range targets {
		switch t := &targets[i]; {
		case t.err != nil:
		case subscribed(t.topic.Name):
			t.err = kerr.GroupSubscribedToTopic
		default:
			offsets[t.topicPartition()] = nil
		}
	}
	return offsets, nil
}
