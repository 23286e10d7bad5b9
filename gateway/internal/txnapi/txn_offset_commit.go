package txnapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
)

// TxnOffsetCommit serves v0-6, and must be sent to the group's coordinator. From v5 it adds the group to the transaction by
// itself, and v6 names topics by id. The request is bound to its transaction on arrival, and takes effect in its turn.
func (h *Handlers) TxnOffsetCommit(ctx context.Context, r *api.Request, req *kmsg.TxnOffsetCommitRequest) func() kmsg.Response {
	b := api.Bind(ctx, h.Transactions, r, req.TransactionalID,
		ledger.Sender{Identity: identity(req.ProducerID, req.ProducerEpoch), Implicit: req.Version >= implicitTxnOffsetCommit})
	return func() kmsg.Response { return h.finishOffsetCommit(ctx, r, req, b) }
}

func (h *Handlers) finishOffsetCommit(ctx context.Context, r *api.Request, req *kmsg.TxnOffsetCommitRequest, b api.Binding) kmsg.Response {
	var targets []api.OffsetTarget
	for _, t := range req.Topics {
		ref := api.TopicRef{Name: t.Topic, ID: t.TopicID, ByID: req.Version >= 6}
		for _, p := range t.Partitions {
			targets = append(targets, api.NewOffsetTarget(ref, p.Partition, p.Offset, p.Metadata))
		}
	}
	err := cmp.Or(b.Denied, api.CheckGroup(r.Permit, req.Group))
	if err == nil {
		err = inBoundTransaction(ctx, r, b, func(ctx context.Context) error { return h.commitInTransaction(ctx, r, req, b.Sender, targets) })
	}
	if req.Version < 6 && (errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.GroupIDNotFound)) {
		err = kerr.IllegalGeneration
	}
	err = lostOffsets(req.Version, api.AbortableAt(req.Version, implicitTxnOffsetCommit, err))

	resp := api.ResponseTo[*kmsg.TxnOffsetCommitResponse](req)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: ref.Name, TopicID: ref.ID}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions,
				kmsg.TxnOffsetCommitResponseTopicPartition{Partition: t.Index, ErrorCode: transactionCode(cmp.Or(t.Err, err, api.CheckOffsetMetadata(t)), false)})
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (h *Handlers) commitInTransaction(
	ctx context.Context, r *api.Request, req *kmsg.TxnOffsetCommitRequest, sender ledger.Sender, targets []api.OffsetTarget,
) error {
	api.Resolve(ctx, h.Topics, r, targets)
	if !api.AnyCommittable(targets) {
		return nil
	}
	committer := group.Committer{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Transactional: true}
	var offsets coordinator.Offsets
	vetted := false
	admit := func() (groups.Fence, error) {
		var refused error = kerr.GroupIDNotFound
		fence, err := h.Coordinator.Admit(ctx, req.Group, func(g *group.Group, env group.Env) {
			if vetted || g.Exists() {
				offsets, refused = api.AdmitOffsets(g, env, committer, targets)
			}
		})
		return fence, cmp.Or(err, refused)
	}
	// If the group's generation changes before the write, ask the group again. The deadline of ctx bounds the retries.
	err := metadata.ErrConflict
	for errors.Is(err, metadata.ErrConflict) {
		var fence groups.Fence
		if fence, err = admit(); err == nil {
			err = h.Transactions.CommitOffsets(ctx, req.TransactionalID, sender, fence, offsets)
		} else if !vetted {
			// The group refused, or does not exist yet. Check the producer before asking again: a fenced producer must be told
			// so whatever the group says, and must not create a group. A commit that the group admits skips this read, because
			// the write checks the producer too.
			vetted, err = true, cmp.Or(h.vetProducer(ctx, req, sender), metadata.ErrConflict)
		}
	}
	if err == nil {
		// Ask the group once more, because a partition can also change hands within a generation, as when a static member is
		// replaced. If it has not changed hands by now, its next owner will find the pending offsets. If it has, the producer is
		// refused and aborts.
		_, err = admit()
	}
	return err
}

func (h *Handlers) vetProducer(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, sender ledger.Sender) error {
	found, err := h.Transactions.ByID(ctx, []string{req.TransactionalID})
	if err != nil {
		return err
	}
	return cmp.Or(found[req.TransactionalID], ledger.NewTransaction()).AdmitOffsets(sender, req.Group, 0) // This changes only the copy in memory.
}

// lostOffsets changes the error for a transaction that a recovery has aborted, since clients expect no UNKNOWN_PRODUCER_ID here.
func lostOffsets(version int16, err error) error {
	switch {
	case !errors.Is(err, ledger.ErrLost):
		return err
	case version >= implicitTxnOffsetCommit-1:
		return kerr.TransactionAbortable
	}
	return ledger.ErrFenced
}
