package txnapi

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
)

// AddPartitionsToTxn serves v0-5. Clients that follow KIP-890 do not send it. From v4, which Kafka's brokers send to each other,
// a request has many transactions and needs an ACL on the cluster.
func (h *Handlers) AddPartitionsToTxn(ctx context.Context, r *api.Request, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.AddPartitionsToTxnResponse](req)
	if req.Version >= 4 {
		broker := *r
		if resp.ErrorCode = api.TransactionCodes.Code(broker.Permit.Cluster()); resp.ErrorCode != 0 {
			return resp
		}
		broker.Permit.Needs.Instead = broker.Permit.Needs.Cluster
		for _, ask := range req.Transactions {
			resp.Transactions = append(resp.Transactions, h.addPartitions(ctx, &broker, ask, true))
		}
		return resp
	}
	ask := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
	}
	for _, t := range req.Topics {
		ask.Topics = append(ask.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range h.addPartitions(ctx, r, ask, req.Version >= fencedInOthers).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h *Handlers) addPartitions(
	ctx context.Context, r *api.Request, ask kmsg.AddPartitionsToTxnRequestTransaction, knowsFenced bool,
) kmsg.AddPartitionsToTxnResponseTransaction {
	var targets []api.Target[struct{}]
	for _, t := range ask.Topics {
		targets = api.AppendTargets(targets, t.Topic, t.Partitions)
	}
	targets, _ = api.Distinct(targets, api.Target[struct{}].Key)
	api.ResolveToWrite(ctx, h.Topics, r, targets)
	api.DenyAll(targets, r.Permit.Transaction(ask.TransactionalID))

	var err error = kerr.OperationNotAttempted
	if i := slices.IndexFunc(targets, func(t api.Target[struct{}]) bool { return t.Err != nil }); i < 0 {
		err = inTransaction(ctx, r.Permit, ask.TransactionalID, func(ctx context.Context) error { return h.enrol(ctx, ask, targets) })
	} else if !concernsOneTarget(targets[i].Err) {
		err = targets[i].Err
	}

	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: ask.TransactionalID}
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: ref.Name}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
				Partition: t.Index, ErrorCode: transactionCode(cmp.Or(t.Err, err), knowsFenced),
			})
		}
		answer.Topics = append(answer.Topics, topic)
	})
	return answer
}

// concernsOneTarget reports whether the other targets of a request are only "not attempted" after one has failed with the error.
func concernsOneTarget(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.PolicyViolation)
}

// enrol adds the targets to a transaction. If the request asks only to verify, it adds nothing, and fails the targets that are
// not in the transaction.
func (h *Handlers) enrol(ctx context.Context, ask kmsg.AddPartitionsToTxnRequestTransaction, targets []api.Target[struct{}]) error {
	id, sender := ask.TransactionalID, identity(ask.ProducerID, ask.ProducerEpoch)
	if !ask.VerifyOnly {
		partitions := make([]ledger.Partition, len(targets))
		for i, t := range targets {
			partitions[i] = t.Partition
		}
		return h.Transactions.Enrol(ctx, id, sender, partitions, nil)
	}
	found, err := h.Transactions.ByID(ctx, []string{id})
	if err != nil {
		return err
	}
	t := cmp.Or(found[id], ledger.NewTransaction())
	for i := range targets {
		targets[i].Err = t.AdmitBatch(ledger.Sender{Identity: sender, Serial: t.Serial}, targets[i].Partition)
		if errors.Is(targets[i].Err, ledger.ErrWrongState) {
			targets[i].Err = kerr.TransactionAbortable
		}
	}
	return nil
}
