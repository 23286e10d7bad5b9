package txnapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
)

// EndTxn serves v0-5. v5 follows KIP-890. The request is bound to its transaction on arrival, and takes effect in its turn.
func (h *Handlers) EndTxn(ctx context.Context, r *api.Request, req *kmsg.EndTxnRequest) func() kmsg.Response {
	b := api.Bind(ctx, h.Transactions, r, req.TransactionalID,
		ledger.Sender{Identity: identity(req.ProducerID, req.ProducerEpoch), Implicit: req.Version >= implicitEndTxn})
	return func() kmsg.Response {
		next := ledger.Nobody
		err := inBoundTransaction(ctx, r, b, func(ctx context.Context) (err error) {
			next, err = h.Transactions.End(ctx, b.ID, b.Sender, req.Commit)
			return err
		})
		resp := api.ResponseTo[*kmsg.EndTxnResponse](req)
		resp.ErrorCode = transactionCode(err, req.Version >= fencedInOthers)
		resp.ProducerID, resp.ProducerEpoch = int64(next.Producer), next.Epoch
		return resp
	}
}
