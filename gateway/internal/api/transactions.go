package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// MaxTransactionTimeout is the longest timeout that a transactional producer may ask for.
const MaxTransactionTimeout = 24 * time.Hour

// ImplicitProduce is the first version of Produce that follows KIP-890, and so adds its partitions to the transaction by itself.
const ImplicitProduce = 12

// AbortableAt changes the error for a write outside its transaction to TRANSACTION_ABORTABLE, in the one version in which Kafka
// does so. That is the last version before firstImplicit, which is the API's first to follow KIP-890.
func AbortableAt(version, firstImplicit int16, err error) error {
	if version == firstImplicit-1 && errors.Is(err, ledger.ErrWrongState) {
		return kerr.TransactionAbortable
	}
	return err
}

// A Binding ties a request to the transaction that was newest when the request arrived, and to a deadline counted from then.
// Without it, a request that waits for its turn could land in the next transaction, which under the older protocol has the same
// epoch.
type Binding struct {
	ID       string
	Sender   ledger.Sender
	Deadline time.Time
	Err      error
	Denied   error // Set if the ACLs deny the transactional id. Err then holds the same error.
}

// Bind checks that the caller may use a transactional id, and binds the request to its transaction. Under KIP-890 the epoch
// identifies the transaction, so only the older protocol costs a read from Postgres.
func Bind(ctx context.Context, transactions *journal.Transactions, r *Request, id string, sender ledger.Sender) Binding {
	b := Binding{ID: id, Sender: sender, Deadline: r.Arrived.Add(MaxHold)}
	b.Denied = r.Permit.Transaction(id)
	b.Err = b.Denied
	if b.Err == nil && !sender.Implicit {
		ctx, cancel := context.WithDeadline(ctx, b.Deadline)
		defer cancel()
		b.Sender.Serial, b.Err = transactions.Serial(ctx, id)
	}
	return b
}
