package txnapi

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
)

// passingStates are the states that only Kafka's transactions pass through. A filter may name them, but they match nothing.
var passingStates = []string{"PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"}

// ListTransactions serves v0-2. A gateway lists only the ids that are routed to it, or were a moment ago.
func (h *Handlers) ListTransactions(ctx context.Context, r *api.Request, req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ListTransactionsResponse](req)
	pattern, err := regexp.Compile("^(?:" + cmp.Or(*cmp.Or(req.TransactionalIDPattern, new(string)), "(?s).*") + ")$")
	if err != nil {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return resp
	}
	known := slices.AppendSeq(slices.Clone(passingStates), maps.Values(stateNames))
	resp.UnknownStateFilters = slices.DeleteFunc(slices.Clone(req.StateFilters), func(s string) bool { return slices.Contains(known, s) })

	var found map[string]*ledger.Transaction
	slots, err := h.Members.SlotsToList(ctx)
	if err == nil {
		found, err = h.Transactions.InSlots(ctx, slots)
	}
	resp.ErrorCode = api.TransactionCodes.Code(err)
	now, p := time.Now().UnixMilli(), r.Permit
	for _, id := range slices.Sorted(maps.Keys(found)) {
		t := found[id]
		if api.FilterAllows(req.StateFilters, stateNames[t.State]) && api.FilterAllows(req.ProducerIDFilters, int64(t.Producer)) &&
			(req.DurationFilterMillis < 0 || now-t.StartedAt > req.DurationFilterMillis) && pattern.MatchString(id) &&
			p.Covers(p.Needs.Transaction, kmsg.ACLResourceTypeTransactionalId, id) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: id, ProducerID: int64(t.Producer), TransactionState: stateNames[t.State],
			})
		}
	}
	return resp
}
