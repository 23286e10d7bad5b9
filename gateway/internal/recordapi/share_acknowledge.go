package recordapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/shares"
)

// An ackTarget is a partition that a request names, with its acknowledgements, of which there may be none.
type ackTarget = api.Target[[]queue.Acknowledgement]

func shareKey[Ask any](t api.Target[Ask]) shares.Key {
	return shares.Key{Topic: t.Ref.ID, Partition: t.Index}
}

func shareTarget[Ask any](key shares.Key, ask *Ask) api.Target[Ask] {
	return api.Target[Ask]{Ref: api.TopicRef{ID: key.Topic, ByID: true}, Index: key.Partition, Ask: ask}
}

// newAckTarget takes the acknowledgements of either API, whose types have the same fields.
func newAckTarget[B kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch | kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch](
	topic [16]byte, partition int32, batches []B,
) ackTarget {
	acks := make([]queue.Acknowledgement, len(batches))
	for i, either := range batches {
		b := kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(either)
		acks[i] = queue.Acknowledgement{First: ledger.Offset(b.FirstOffset), Last: ledger.Offset(b.LastOffset), Types: b.AcknowledgeTypes}
	}
	return shareTarget(shares.Key{Topic: topic, Partition: partition}, &acks)
}

// ShareAcknowledge serves v1-2. v2 brings renewals.
func (h *Handlers) ShareAcknowledge(ctx context.Context, r *api.Request, req *kmsg.ShareAcknowledgeRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ShareAcknowledgeResponse](req)
	id, err := shareSessionOf(r.Permit, req.GroupID, req.MemberID)
	if err == nil && req.ShareSessionEpoch == openingEpoch {
		err = api.Refuse(kerr.InvalidShareSessionEpoch, "only a fetch can open a session")
	}
	var s *shareSession
	if err == nil {
		s, _, err = h.stepSession(r, sessionStep{id: id, epoch: req.ShareSessionEpoch})
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = api.ReadCodes.Explain(err)
		return resp
	}

	var targets []ackTarget
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			targets = append(targets, newAckTarget(t.TopicID, p.Partition, p.AcknowledgementBatches))
		}
	}
	targets, _ = api.Distinct(targets, ackTarget.Key)
	h.acknowledge(ctx, r, s, targets, ackOptions{renews: req.IsRenewAck, closes: req.ShareSessionEpoch == closingEpoch})

	resp.AcquisitionLockTimeoutMillis = s.lockMillis()
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.ShareAcknowledgeResponseTopic{TopicID: ref.ID}
		for _, t := range targets[from:to] {
			p := kmsg.ShareAcknowledgeResponseTopicPartition{Partition: t.Index}
			p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = -1, -1
			p.ErrorCode, p.ErrorMessage = api.ReadCodes.Explain(t.Err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

type ackOptions struct {
	renews bool // The request says that it has renewals.
	closes bool // The session ends, and the records that it still holds are released.
}

// acknowledge has the group's owner apply and store the targets' acknowledgements. It gives an error to each target whose
// acknowledgements were not stored, or may not have been.
func (h *Handlers) acknowledge(ctx context.Context, r *api.Request, s *shareSession, targets []ackTarget, opts ackOptions) {
	ask := coordinator.AcknowledgeAsk{Group: s.group, Holder: s.holder, Acks: h.validAcks(ctx, r, targets, opts.renews)}
	if opts.closes && s.end() {
		ask.Ending = coordinator.Closed
	}
	if len(ask.Acks) == 0 && ask.Ending == coordinator.GoesOn {
		return
	}
	// A client may hang up as soon as it has sent its last acknowledgements.
	answer, err := h.Owners.Acknowledge(context.WithoutCancel(ctx), ask)
	s.noteLockDuration(answer.LockDuration)
	for i := range targets {
		t := &targets[i]
		if acks, sent := ask.Acks[shareKey(*t)]; sent {
			t.Err = cmp.Or(ownersError(err), kerr.ErrorForCode(answer.Refused[shareKey(*t)]))
			s.unanswered.Store(max(s.unanswered.Load()-settled(acks), 0))
		}
	}
}

// validAcks returns the acknowledgements that may go to the owner, and gives an error to the targets of the others.
func (h *Handlers) validAcks(ctx context.Context, r *api.Request, targets []ackTarget, renews bool) map[shares.Key][]queue.Acknowledgement {
	highest := queue.Reject
	if renews {
		highest = queue.Renew
	}
	api.Resolve(ctx, h.Topics, r, targets)
	valid := map[shares.Key][]queue.Acknowledgement{}
	for i := range targets {
		t := &targets[i]
		if !errors.Is(t.Err, kerr.UnknownTopicID) {
			t.Err = cmp.Or(api.AsError(queue.CheckAcknowledgements(*t.Ask, highest)), t.Err)
		}
		if t.Err == nil && len(*t.Ask) > 0 {
			valid[shareKey(*t)] = *t.Ask
		}
	}
	return valid
}

// settled counts the records that acknowledgements do not renew.
func settled(acks []queue.Acknowledgement) (n int64) {
	for _, a := range acks {
		for _, verdict := range a.Types {
			if verdict != queue.Renew {
				n += int64(a.Last-a.First+1) / int64(len(a.Types))
			}
		}
	}
	return n
}

// ownersError turns the failure of a call to an owner into a partition's error. Clients throw at their application if they are
// told here that a group does not exist. Their next heartbeat creates it again.
func ownersError(err error) error {
	if errors.Is(err, kerr.GroupIDNotFound) {
		return api.Refuse(kerr.UnknownTopicOrPartition, "there is no share group with this id")
	}
	return err
}
