// Package txnapi serves the Kafka APIs of transactions, with one file for each API. A transaction's state is in Postgres, so any
// gateway can serve it.
package txnapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// Handlers serves the APIs of transactions and idempotent producers.
type Handlers struct {
	Topics       *journal.Topics
	Producers    *journal.Producers
	Transactions *journal.Transactions
	Members      *routing.Membership
	Coordinator  *coordinator.Coordinator
	Reader       *reader.Reader
}

const maxTransactionalID = 1000

// The first versions whose clients know the code PRODUCER_FENCED.
const (
	fencedInInit   = 4
	fencedInOthers = 2
)

// The first versions that follow KIP-890.
const (
	implicitTxnOffsetCommit = 5
	implicitEndTxn          = 5
)

var stateNames = map[ledger.State]string{
	ledger.Empty: "Empty", ledger.Ongoing: "Ongoing", ledger.Committed: "CompleteCommit", ledger.Aborted: "CompleteAbort",
}

func checkTransactionalID(id string) error {
	if id == "" || len(id) > maxTransactionalID {
		return api.Refuse(kerr.InvalidRequest, "a transactional id has 1 to %d bytes", maxTransactionalID)
	}
	return nil
}

// transactionCode returns the code for an error. A client that does not know PRODUCER_FENCED gets INVALID_PRODUCER_EPOCH instead.
//
// A producer whose transaction a recovery has aborted gets UNKNOWN_PRODUCER_ID, after which clients abort and go on.
func transactionCode(err error, knowsFenced bool) int16 {
	if errors.Is(err, ledger.ErrLost) {
		return kerr.UnknownProducerID.Code
	}
	if errors.Is(err, ledger.ErrFenced) && !knowsFenced {
		return kerr.InvalidProducerEpoch.Code
	}
	return api.TransactionCodes.Code(err)
}

func identity(producerID int64, epoch int16) ledger.Identity {
	return ledger.Identity{Producer: ledger.ProducerID(producerID), Epoch: epoch}
}

// inTransaction checks that the caller may use a transactional id, and then calls fn. fn's context has a deadline, so that a
// delayed request cannot take effect long afterwards.
func inTransaction(ctx context.Context, p api.Permit, id string, fn func(context.Context) error) error {
	if err := cmp.Or(p.Transaction(id), checkTransactionalID(id)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	return fn(ctx)
}

// inBoundTransaction is inTransaction for a request that must not take effect once its client has given up on it. It does not
// call fn if the client has gone, and it also applies the binding's deadline.
func inBoundTransaction(ctx context.Context, r *api.Request, b api.Binding, fn func(context.Context) error) error {
	if b.Err == nil && r.Conn.Gone() {
		b.Err = context.Canceled
	}
	if b.Err != nil {
		return b.Err
	}
	ctx, cancel := context.WithDeadline(ctx, b.Deadline)
	defer cancel()
	return inTransaction(ctx, r.Permit, b.ID, fn)
}
