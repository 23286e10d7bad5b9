package txnapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
)

// DescribeTransactions serves v0.
func (h *Handlers) DescribeTransactions(ctx context.Context, r *api.Request, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeTransactionsResponse](req)
	p := r.Permit
	found, err := h.Transactions.ByID(ctx, slices.DeleteFunc(slices.Clone(req.TransactionalIDs), func(id string) bool {
		return !p.Covers(p.Needs.Transaction, kmsg.ACLResourceTypeTransactionalId, id)
	}))
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	err = cmp.Or(err, l.Err)
	api.EachID(ctx, req.TransactionalIDs, func(_ context.Context, id string) {
		described := kmsg.NewDescribeTransactionsResponseTransactionState()
		failed := cmp.Or(l.Permit.Transaction(id), checkTransactionalID(id), err)
		t := found[id]
		if failed == nil && t == nil {
			failed = kerr.TransactionalIDNotFound
		} else if failed == nil {
			described.State, described.TimeoutMillis, described.StartTimestamp = stateNames[t.State], t.TimeoutMs, cmp.Or(t.StartedAt, -1)
			described.ProducerID, described.ProducerEpoch, described.Topics = int64(t.Producer), t.Epoch, enrolledTopics(l, t)
		}
		described.TransactionalID, described.ErrorCode = id, api.TransactionCodes.Code(failed)
		resp.TransactionStates = append(resp.TransactionStates, described)
	})
	return resp
}

// enrolledTopics lists the partitions of an open transaction. As on Kafka, a transaction that has groups lists the offsets
// topic.
func enrolledTopics(l api.Lookup, t *ledger.Transaction) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	if t.State != ledger.Ongoing {
		return nil
	}
	for _, topic := range l.All() {
		var indexes []int32
		for i, p := range topic.Partitions {
			if t.Has(p) || topic.Name == api.OffsetsTopic && len(t.Groups) > 0 {
				indexes = append(indexes, int32(i))
			}
		}
		if len(indexes) > 0 {
			topics = append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name, Partitions: indexes})
		}
	}
	return topics
}
