package gateway

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// TxnOffsetCommit, v0-6, goes to the group's coordinator. From v5 it joins the transaction by itself, and v6 names topics by id.

func beginTxnOffsetCommit(ctx context.Context, c *conn, call *call) func() kmsg.Response {
	req := call.request.(*kmsg.TxnOffsetCommitRequest)
	b := c.bind(ctx, call, req.TransactionalID,
		ledger.Sender{Identity: identity(req.ProducerID, req.ProducerEpoch), Implicit: req.Version >= implicitTxnOffsetCommit})
	return func() kmsg.Response { return c.txnOffsetCommit(ctx, req, b) }
}

func (c *conn) txnOffsetCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, b binding) kmsg.Response {
	var targets []offsetTarget
	for _, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 6}
		for _, p := range t.Partitions {
			targets = append(targets, newOffsetTarget(ref, p.Partition, p.Offset, p.Metadata))
		}
	}
	err := cmp.Or(b.denied, checkGroup(ctx, req.Group))
	if err == nil {
		err = c.inBoundTransaction(ctx, b, func(ctx context.Context) error { return c.commitInTransaction(ctx, req, b.sender, targets) })
	}
	if req.Version < 6 && (errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.GroupIDNotFound)) {
		err = kerr.IllegalGeneration
	}
	err = abortableAt(req.Version, implicitTxnOffsetCommit, err)

	resp := responseTo[*kmsg.TxnOffsetCommitResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: ref.name, TopicID: ref.id}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.TxnOffsetCommitResponseTopicPartition{Partition: t.index, ErrorCode: transactionCode(cmp.Or(t.err, err, checkMetadata(t)), false)})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (c *conn) commitInTransaction(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, sender ledger.Sender, targets []offsetTarget) error {
	if resolve(ctx, c, targets); !anyCommittable(targets) {
		return nil
	}
	committer := group.Committer{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Transactional: true}
	var offsets coordinator.Offsets
	vetted := false
	admit := func() (metadata.GroupFence, error) {
		var refused error = kerr.GroupIDNotFound
		fence, err := c.groups.Admit(ctx, req.Group, func(g *group.Group, env group.Env) {
			if vetted || g.Exists() {
				offsets, refused = admitOffsets(g, env, committer, targets)
			}
		})
		return fence, cmp.Or(err, refused)
	}
	// If the generation moves on before the write, the group is asked again. ctx ends that at the latest.
	err := metadata.ErrFenced
	for errors.Is(err, metadata.ErrFenced) {
		var fence metadata.GroupFence
		if fence, err = admit(); err == nil {
			err = c.store.CommitInTransaction(ctx, req.TransactionalID, sender, fence, offsets)
		} else if !vetted {
			// A fenced producer must hear that, whatever the group says, and must create no group.
			// The write checks the producer too, so a commit that the group admits is spared this read.
			vetted, err = true, cmp.Or(c.vetProducer(ctx, req, sender), metadata.ErrFenced)
		}
	}
	if err == nil {
		// A partition can also change hands within a generation, as when a static member is replaced. If it has not
		// by now, its next owner will find the pending offsets. If it has, the producer is refused and aborts.
		_, err = admit()
	}
	return err
}

func (c *conn) vetProducer(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, sender ledger.Sender) error {
	found, err := c.store.Transactions(ctx, []string{req.TransactionalID})
	if err != nil {
		return err
	}
	return cmp.Or(found[req.TransactionalID], ledger.NewTransaction()).AdmitOffsets(sender, req.Group, 0) // It changes only this copy.
}
