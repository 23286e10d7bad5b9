package txnapi

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
)

// InitProducerID serves v0-5. An idempotent producer always gets a new id. A transactional producer gets the next epoch, and any
// transaction that its predecessor left open is aborted before the answer.
func (h *Handlers) InitProducerID(ctx context.Context, r *api.Request, req *kmsg.InitProducerIDRequest) kmsg.Response {
	given, err := h.initProducer(ctx, r, req)
	if err != nil {
		given = ledger.Nobody
	}
	resp := api.ResponseTo[*kmsg.InitProducerIDResponse](req)
	resp.ErrorCode = transactionCode(err, req.Version >= fencedInInit)
	resp.ProducerID, resp.ProducerEpoch = int64(given.Producer), given.Epoch
	return resp
}

func (h *Handlers) initProducer(ctx context.Context, r *api.Request, req *kmsg.InitProducerIDRequest) (given ledger.Identity, err error) {
	if err := checkProducer(r.Permit, req.TransactionalID); err != nil {
		return given, err
	}
	if (req.ProducerID == -1) != (req.ProducerEpoch == -1) {
		return given, kerr.InvalidRequest
	}
	if req.TransactionalID == nil {
		ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
		defer cancel()
		if given.Producer, err = h.Producers.NewID(ctx); err != nil {
			// Ask for a plain retry. A client without a transactional id has no coordinator to look for.
			return given, kerr.CoordinatorLoadInProgress
		}
		return given, nil
	}
	err = inTransaction(ctx, r.Permit, *req.TransactionalID, func(ctx context.Context) (err error) {
		if timeout := req.TransactionTimeoutMillis; timeout <= 0 || int64(timeout) > api.MaxTransactionTimeout.Milliseconds() {
			return kerr.InvalidTransactionTimeout
		}
		if named := namedTransaction(req); named != nil {
			startedAt, err := strconv.ParseInt(*named, 10, 64)
			if err != nil {
				return kerr.InvalidRequest
			}
			given, err = h.Transactions.Abort(ctx, *req.TransactionalID, startedAt)
			return err
		}
		expected := identity(req.ProducerID, req.ProducerEpoch)
		given, err = h.Transactions.Init(ctx, *req.TransactionalID, expected, req.TransactionTimeoutMillis)
		return err
	})
	return given, err
}

// namedTransaction returns the value of [ledger.AbortTag], or nil if the request lacks it.
func namedTransaction(req *kmsg.InitProducerIDRequest) (startedAt *string) {
	req.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == ledger.AbortTag {
			startedAt = new(string(value))
		}
	})
	return startedAt
}

// checkProducer checks the ACLs for a new producer. Clients are idempotent by default, so whoever may write to some topic may
// be.
func checkProducer(p api.Permit, transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return p.Transaction(*transactionalID)
	case p.MayWriteSomeTopic():
		return nil
	}
	return p.Cluster()
}
