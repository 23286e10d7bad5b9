package gateway

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/coordinator"
	"github.com/silt/silt/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// TxnOffsetCommit, v0-6, goes to the group's coordinator. From v5 it joins the transaction by itself, and v6 names topics by id.

func (c *conn) txnOffsetCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	var targets []offsetTarget
	for _, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 6}
		for _, p := range t.Partitions {
			targets = append(targets, newOffsetTarget(ref, p.Partition, p.Offset, p.Metadata))
		}
	}
	err := checkGroupID(req.Group)
	if err == nil {
		err = inTransaction(ctx, req.TransactionalID, func(ctx context.Context) error { return c.commitInTransaction(ctx, req, targets) })
	}
	if req.Version < 6 && (errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.GroupIDNotFound)) {
		err = kerr.IllegalGeneration
	}

	resp := responseTo[*kmsg.TxnOffsetCommitResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: ref.name, TopicID: ref.id}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.TxnOffsetCommitResponseTopicPartition{Partition: t.index, ErrorCode: transactionCode(cmp.Or(t.err, err), false)})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (c *conn) commitInTransaction(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, targets []offsetTarget) (err error) {
	sender := ledger.Sender{Identity: identity(req.ProducerID, req.ProducerEpoch), Implicit: req.Version >= implicitTxnOffsetCommit}
	if !sender.Implicit {
		if sender.Serial, err = c.store.TransactionSerial(ctx, req.TransactionalID); err != nil {
			return err
		}
	}
	if resolve(ctx, c, targets); !anyCommittable(targets) {
		return nil
	}
	committer := group.Committer{
		MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Transactional: true,
	}
	// If the group moves on before the write, it is asked again. ctx ends that at the latest.
	for {
		var offsets coordinator.Offsets
		var refused error
		fence, err := c.groups.Admit(ctx, req.Group, func(g *group.Group, env group.Env) {
			offsets, refused = admitOffsets(g, env, committer, targets)
		})
		if err = cmp.Or(err, refused); err != nil {
			return err
		}
		if err := c.store.CommitInTransaction(ctx, req.TransactionalID, sender, fence, offsets); !errors.Is(err, metadata.ErrFenced) {
			return err
		}
	}
}
