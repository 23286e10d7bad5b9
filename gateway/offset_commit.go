package gateway

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/text"
	"github.com/silt/silt/metadata"
)

// OffsetCommit, v0-10, and OffsetDelete, v0. v10 names topics by id. The leader epoch is not kept.

const (
	maxOffsetMetadata  = 4096 // In UTF-16 code units, as Kafka counts.
	maxOffsetRetention = 100 * 365 * 24 * time.Hour
)

type offsetTarget = target[metadata.CommittedOffset]

func (t target[Ask]) topicPartition() metadata.TopicPartition {
	return metadata.TopicPartition{Topic: t.topic.ID, Partition: t.index}
}

func newOffsetTarget(ref topicRef, partition int32, offset int64, note *string) offsetTarget {
	return offsetTarget{ref: ref, index: partition, ask: &metadata.CommittedOffset{
		Offset: ledger.Offset(offset), Metadata: *cmp.Or(note, new(string)),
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
	denyAll(targets, permitOf(ctx).group(req.Group))

	committer := group.Committer{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Version: req.Version}
	var err error
	if anyCommittable(targets) {
		err = c.changeOffsets(ctx, req.Group, func(g *group.Group, env group.Env) (coordinator.Offsets, error) {
			return admitOffsets(g, env, committer, targets)
		})
	}

	resp := responseTo[*kmsg.OffsetCommitResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.OffsetCommitResponseTopic{Topic: ref.name, TopicID: ref.id}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: t.index, ErrorCode: groupCodes.code(cmp.Or(t.err, err, checkMetadata(t)))})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

// anyCommittable reports whether any target exists. A commit of nothing must not reach its group, which it would create.
func anyCommittable(targets []offsetTarget) bool {
	return slices.ContainsFunc(targets, func(t offsetTarget) bool { return t.err == nil })
}

// checkMetadata's error ranks after the group's, which tells a member what to do next.
func checkMetadata(t offsetTarget) error {
	if text.Length(t.ask.Metadata) > maxOffsetMetadata {
		return kerr.OffsetMetadataTooLarge
	}
	return nil
}

func (c *conn) changeOffsets(ctx context.Context, id string, admit func(*group.Group, group.Env) (coordinator.Offsets, error)) error {
	if err := checkGroup(ctx, id); err != nil {
		return err
	}
	var refused error
	err := c.groups.ChangeOffsets(ctx, id, func(g *group.Group, env group.Env) (offsets coordinator.Offsets) {
		// A client that gave up on this connection may since have committed newer offsets on another.
		if c.clientGone() {
			refused = coordinator.ErrUnavailable
			return nil
		}
		offsets, refused = admit(g, env)
		return offsets
	})
	return cmp.Or(err, refused)
}

// admitOffsets returns the offsets that a group takes, or why it takes none.
func admitOffsets(g *group.Group, env group.Env, committer group.Committer, targets []offsetTarget) (coordinator.Offsets, error) {
	allows, refused := g.AdmitCommit(env, committer)
	if refused != nil {
		return nil, refused
	}
	offsets := coordinator.Offsets{}
	for _, t := range targets {
		switch {
		case t.err != nil, checkMetadata(t) != nil:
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

	err := c.changeOffsets(ctx, req.Group, func(g *group.Group, env group.Env) (coordinator.Offsets, error) {
		return admitDeletions(g, env, targets)
	})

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
