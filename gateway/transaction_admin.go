package gateway

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// DescribeTransactions, ListTransactions and DescribeProducers. A gateway lists the ids that are routed to it.

var stateNames = map[ledger.State]string{
	ledger.Empty: "Empty", ledger.Ongoing: "Ongoing", ledger.Committed: "CompleteCommit", ledger.Aborted: "CompleteAbort",
}

// passingStates are Kafka's others. A filter may name them, but no transaction is ever seen in one.
var passingStates = []string{"PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"}

func (c *conn) describeTransactions(ctx context.Context, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeTransactionsResponse](req)
	p := permitOf(ctx)
	found, err := c.store.Transactions(ctx, slices.DeleteFunc(slices.Clone(req.TransactionalIDs), func(id string) bool {
		return !p.covers(p.needs.transaction, kmsg.ACLResourceTypeTransactionalId, id)
	}))
	l := c.confirmTopics(ctx)
	err = cmp.Or(err, l.err)
	eachID(ctx, req.TransactionalIDs, func(_ context.Context, id string) {
		described := kmsg.NewDescribeTransactionsResponseTransactionState()
		failed := cmp.Or(l.permit.transaction(id), checkTransactionalID(id), err)
		if t := found[id]; failed == nil && t == nil {
			failed = kerr.TransactionalIDNotFound
		} else if failed == nil {
			described.State, described.TimeoutMillis, described.StartTimestamp = stateNames[t.State], t.TimeoutMs, cmp.Or(t.StartedAt, -1)
			described.ProducerID, described.ProducerEpoch, described.Topics = int64(t.Producer), t.Epoch, enrolledTopics(l, t)
		}
		described.TransactionalID, described.ErrorCode = id, transactionCodes.code(failed)
		resp.TransactionStates = append(resp.TransactionStates, described)
	})
	return resp
}

// enrolledTopics shows a transaction's groups as Kafka does, by the offsets topic.
func enrolledTopics(l lookup, t *ledger.Transaction) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	if t.State != ledger.Ongoing {
		return nil
	}
	for _, topic := range l.all() {
		var indexes []int32
		for i, p := range topic.Partitions {
			if t.Has(p) || topic.Name == offsetsTopic && len(t.Groups) > 0 {
				indexes = append(indexes, int32(i))
			}
		}
		if len(indexes) > 0 {
			topics = append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name, Partitions: indexes})
		}
	}
	return topics
}

func (c *conn) listTransactions(ctx context.Context, req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := responseTo[*kmsg.ListTransactionsResponse](req)
	pattern, err := regexp.Compile("^(?:" + cmp.Or(*cmp.Or(req.TransactionalIDPattern, new(string)), "(?s).*") + ")$")
	if err != nil {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return resp
	}
	known := slices.AppendSeq(slices.Clone(passingStates), maps.Values(stateNames))
	resp.UnknownStateFilters = slices.DeleteFunc(slices.Clone(req.StateFilters), func(s string) bool { return slices.Contains(known, s) })

	var found map[string]*ledger.Transaction
	slots, err := c.members.SlotsToList(ctx)
	if err == nil {
		found, err = c.store.SlotTransactions(ctx, slots)
	}
	resp.ErrorCode = transactionCodes.code(err)
	now, p := time.Now().UnixMilli(), permitOf(ctx)
	for _, id := range slices.Sorted(maps.Keys(found)) {
		t := found[id]
		if allows(req.StateFilters, stateNames[t.State]) && allows(req.ProducerIDFilters, int64(t.Producer)) &&
			(req.DurationFilterMillis < 0 || now-t.StartedAt > req.DurationFilterMillis) && pattern.MatchString(id) &&
			p.covers(p.needs.transaction, kmsg.ACLResourceTypeTransactionalId, id) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: id, ProducerID: int64(t.Producer), TransactionState: stateNames[t.State],
			})
		}
	}
	return resp
}

func allows[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

func (c *conn) describeProducers(ctx context.Context, req *kmsg.DescribeProducersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	var targets []target[struct{}]
	for _, t := range req.Topics {
		targets = appendTargets(targets, t.Topic, t.Partitions)
	}
	targets, _ = distinct(targets, target[struct{}].key)
	confirmedLogs(ctx, c, targets, time.Now())
	explainDeleted(ctx, c, targets, metadata.ErrNotFound)

	resp := responseTo[*kmsg.DescribeProducersResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.DescribeProducersResponseTopic{Topic: ref.name}
		for _, t := range targets[from:to] {
			p := kmsg.DescribeProducersResponseTopicPartition{Partition: t.index}
			if t.err = cmp.Or(checkTopicName(ref.name), t.err); t.err == nil {
				p.ActiveProducers, t.err = c.activeProducers(ctx, t.partition)
			}
			p.ErrorCode, p.ErrorMessage = readCodes.explain(t.err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (c *conn) activeProducers(
	ctx context.Context, partition ledger.Partition,
) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, _ error) {
	producers, err := c.store.Producers(ctx, partition)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(producers)) {
		p := producers[id]
		described := kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: int64(id), ProducerEpoch: int32(p.Epoch), CurrentTxnStartOffset: int64(ledger.NoOffset),
		}
		if described.LastSequence, described.LastTimestamp = p.LastRecord(); p.Open {
			described.CurrentTxnStartOffset = int64(p.OpenSince)
		}
		active = append(active, described)
	}
	return active, nil
}
