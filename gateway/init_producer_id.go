package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/ledger"
)

// InitProducerId, v0-5. An idempotent producer always gets a new id. A transactional one gets the next epoch,
// and what its predecessor left open is aborted before the answer.

func (c *conn) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) kmsg.Response {
	given, err := c.initProducer(ctx, req)
	if err != nil {
		given = ledger.Nobody
	}
	resp := responseTo[*kmsg.InitProducerIDResponse](req)
	resp.ErrorCode = transactionCode(err, req.Version >= fencedInInit)
	resp.ProducerID, resp.ProducerEpoch = int64(given.Producer), given.Epoch
	return resp
}

func (c *conn) initProducer(ctx context.Context, req *kmsg.InitProducerIDRequest) (given ledger.Identity, err error) {
	if err := checkProducer(permitOf(ctx), req.TransactionalID); err != nil {
		return given, err
	}
	if (req.ProducerID == -1) != (req.ProducerEpoch == -1) {
		return given, kerr.InvalidRequest
	}
	if req.TransactionalID == nil {
		ctx, cancel := context.WithTimeout(ctx, adminPatience)
		defer cancel()
		if given.Producer, err = c.store.NewProducerID(ctx); err != nil {
			// Without a transactional id, clients know of no coordinator to look for.
			return given, kerr.CoordinatorLoadInProgress
		}
		return given, nil
	}
	err = inTransaction(ctx, *req.TransactionalID, func(ctx context.Context) (err error) {
		if timeout := req.TransactionTimeoutMillis; timeout <= 0 || int64(timeout) > maxTransactionTimeout.Milliseconds() {
			return kerr.InvalidTransactionTimeout
		}
		expected := identity(req.ProducerID, req.ProducerEpoch)
		given, err = c.store.InitTransactional(ctx, *req.TransactionalID, expected, req.TransactionTimeoutMillis)
		return err
	})
	return given, err
}

// checkProducer lets whoever may write to some topic be idempotent, as clients are by default.
func checkProducer(p permit, transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return p.transaction(*transactionalID)
	case p.server.store.Policy().AllowsAny(p.caller, write, kmsg.ACLResourceTypeTopic):
		return nil
	}
	return p.cluster()
}
