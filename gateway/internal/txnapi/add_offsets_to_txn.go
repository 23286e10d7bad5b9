package txnapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

// AddOffsetsToTxn serves v0-4. Clients that follow KIP-890 do not send it.
func (h *Handlers) AddOffsetsToTxn(ctx context.Context, r *api.Request, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	err := cmp.Or(r.Permit.Transaction(req.TransactionalID), api.CheckGroup(r.Permit, req.Group))
	if err == nil {
		err = inTransaction(ctx, r.Permit, req.TransactionalID, func(ctx context.Context) error {
			return h.Transactions.Enrol(ctx, req.TransactionalID, identity(req.ProducerID, req.ProducerEpoch), nil, []string{req.Group})
		})
	}
	resp := api.ResponseTo[*kmsg.AddOffsetsToTxnResponse](req)
	resp.ErrorCode = transactionCode(err, req.Version >= fencedInOthers)
	return resp
}
