package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/ledger"
)

// AddPartitionsToTxn, AddOffsetsToTxn and EndTxn. A transaction's state is in Postgres, so any gateway serves them.
// EndTxn v5 is KIP-890's protocol, in which the other two are not sent.

const (
	maxTransactionalID    = 1000
	maxTransactionTimeout = 24 * time.Hour
)

// The versions from which each API knows PRODUCER_FENCED, and those from which it follows KIP-890.
const (
	fencedInInit   = 4
	fencedInOthers = 2

	implicitProduce         = 12
	implicitTxnOffsetCommit = 5
	implicitEndTxn          = 5
)

func checkTransactionalID(id string) error {
	if id == "" || len(id) > maxTransactionalID {
		return refuse(kerr.InvalidRequest, "a transactional id has 1 to %d bytes", maxTransactionalID)
	}
	return nil
}

// transactionCode gives a client that does not know PRODUCER_FENCED the code that it has for that.
func transactionCode(err error, knowsFenced bool) int16 {
	if errors.Is(err, ledger.ErrFenced) && !knowsFenced {
		return kerr.InvalidProducerEpoch.Code
	}
	return transactionCodes.code(err)
}

// abortableAt gives a write outside its transaction the code that it has in the last version before KIP-890's.
func abortableAt(version, firstImplicit int16, err error) error {
	if version == firstImplicit-1 && errors.Is(err, ledger.ErrWrongState) {
		return kerr.TransactionAbortable
	}
	return err
}

func identity(producerID int64, epoch int16) ledger.Identity {
	return ledger.Identity{Producer: ledger.ProducerID(producerID), Epoch: epoch}
}

// inTransaction calls fn with the deadline after which a delayed request must not take effect.
func inTransaction(ctx context.Context, id string, fn func(context.Context) error) error {
	if err := cmp.Or(permitOf(ctx).transaction(id), checkTransactionalID(id)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	return fn(ctx)
}

// A binding ties a request to the transaction that is newest when it arrives, and to a deadline from then.
// Under the older protocol its epoch would also fit the next transaction, which may begin while it waits its turn.
type binding struct {
	id       string
	sender   ledger.Sender
	deadline time.Time
	err      error
	denied   error // Then err is the same.
}

func (c *conn) bind(ctx context.Context, call *call, id string, sender ledger.Sender) binding {
	b := binding{id: id, sender: sender, deadline: call.arrived.Add(maxHold)}
	b.denied = permitOf(ctx).transaction(id)
	if b.err = b.denied; b.err == nil && !sender.Implicit {
		ctx, cancel := context.WithDeadline(ctx, b.deadline)
		defer cancel()
		b.sender.Serial, b.err = c.store.TransactionSerial(ctx, id)
	}
	return b
}

// inBoundTransaction is inTransaction for a request that is not to take effect once its client has given up on it.
func (c *conn) inBoundTransaction(ctx context.Context, b binding, fn func(context.Context) error) error {
	if b.err == nil && c.clientGone() {
		b.err = context.Canceled
	}
	if b.err != nil {
		return b.err
	}
	ctx, cancel := context.WithDeadline(ctx, b.deadline)
	defer cancel()
	return inTransaction(ctx, b.id, fn)
}

func beginEndTxn(ctx context.Context, c *conn, call *call) func() kmsg.Response {
	req := call.request.(*kmsg.EndTxnRequest)
	b := c.bind(ctx, call, req.TransactionalID,
		ledger.Sender{Identity: identity(req.ProducerID, req.ProducerEpoch), Implicit: req.Version >= implicitEndTxn})
	return func() kmsg.Response {
		next := ledger.Nobody
		err := c.inBoundTransaction(ctx, b, func(ctx context.Context) (err error) {
			next, err = c.store.EndTransaction(ctx, b.id, b.sender, req.Commit)
			return err
		})
		resp := responseTo[*kmsg.EndTxnResponse](req)
		resp.ErrorCode = transactionCode(err, req.Version >= fencedInOthers)
		resp.ProducerID, resp.ProducerEpoch = int64(next.Producer), next.Epoch
		return resp
	}
}

func (c *conn) addOffsetsToTxn(ctx context.Context, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	err := cmp.Or(permitOf(ctx).transaction(req.TransactionalID), checkGroup(ctx, req.Group))
	if err == nil {
		err = inTransaction(ctx, req.TransactionalID, func(ctx context.Context) error {
			return c.store.Enrol(ctx, req.TransactionalID, identity(req.ProducerID, req.ProducerEpoch), nil, []string{req.Group})
		})
	}
	resp := responseTo[*kmsg.AddOffsetsToTxnResponse](req)
	resp.ErrorCode = transactionCode(err, req.Version >= fencedInOthers)
	return resp
}

// From v4, which Kafka's brokers send each other, a request has many transactions.
func (c *conn) addPartitionsToTxn(ctx context.Context, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := responseTo[*kmsg.AddPartitionsToTxnResponse](req)
	if req.Version >= 4 {
		broker := permitOf(ctx)
		if resp.ErrorCode = transactionCodes.code(broker.cluster()); resp.ErrorCode != 0 {
			return resp
		}
		broker.needs.instead = broker.needs.cluster
		for _, ask := range req.Transactions {
			resp.Transactions = append(resp.Transactions, c.addPartitions(broker.into(ctx), ask, true))
		}
		return resp
	}
	ask := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
	}
	for _, t := range req.Topics {
		ask.Topics = append(ask.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range c.addPartitions(ctx, ask, req.Version >= fencedInOthers).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *conn) addPartitions(
	ctx context.Context, ask kmsg.AddPartitionsToTxnRequestTransaction, knowsFenced bool,
) kmsg.AddPartitionsToTxnResponseTransaction {
	var targets []target[struct{}]
	for _, t := range ask.Topics {
		targets = appendTargets(targets, t.Topic, t.Partitions)
	}
	targets, _ = distinct(targets, target[struct{}].key)
	resolve(ctx, c, targets)
	denyAll(targets, permitOf(ctx).transaction(ask.TransactionalID))

	var err error = kerr.OperationNotAttempted
	if i := slices.IndexFunc(targets, func(t target[struct{}]) bool { return t.err != nil }); i < 0 {
		err = inTransaction(ctx, ask.TransactionalID, func(ctx context.Context) error { return c.enrol(ctx, ask, targets) })
	} else if !errors.Is(targets[i].err, kerr.UnknownTopicOrPartition) && !errors.Is(targets[i].err, kerr.TopicAuthorizationFailed) {
		err = targets[i].err
	}

	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: ask.TransactionalID}
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: ref.name}
		for _, t := range targets[from:to] {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
				Partition: t.index, ErrorCode: transactionCode(cmp.Or(t.err, err), knowsFenced),
			})
		}
		answer.Topics = append(answer.Topics, topic)
	})
	return answer
}

// enrol adds the targets to a transaction, or only fails those that are not in it.
func (c *conn) enrol(ctx context.Context, ask kmsg.AddPartitionsToTxnRequestTransaction, targets []target[struct{}]) error {
	id, sender := ask.TransactionalID, identity(ask.ProducerID, ask.ProducerEpoch)
	if !ask.VerifyOnly {
		partitions := make([]ledger.Partition, len(targets))
		for i, t := range targets {
			partitions[i] = t.partition
		}
		return c.store.Enrol(ctx, id, sender, partitions, nil)
	}
	found, err := c.store.Transactions(ctx, []string{id})
	if err != nil {
		return err
	}
	t := cmp.Or(found[id], ledger.NewTransaction())
	for i := range targets {
		targets[i].err = t.AdmitBatch(ledger.Sender{Identity: sender, Serial: t.Serial}, targets[i].partition)
		if errors.Is(targets[i].err, ledger.ErrWrongState) {
			targets[i].err = kerr.TransactionAbortable
		}
	}
	return nil
}
