package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// MaxTransactionTimeout is the longest timeout that a transactional producer may ask for.
const MaxTransactionTimeout = 24 * time.Hour

// ImplicitProduce is the first version of Produce that follows KIP-890, and so adds its partitions to the transaction by itself.
const ImplicitProduce = 12

// abortableAt gives a write outside its transaction the code that it has in the last version before KIP-890's.
func AbortableAt(version, firstImplicit int16, err error) error {
	if version == firstImplicit-1 && errors.Is(err, ledger.ErrWrongState) {
		return kerr.TransactionAbortable
	}
	return err
}

// A binding ties a request to the transaction that is newest when it arrives, and to a deadline from then.
// Under the older protocol its epoch would also fit the next transaction, which may begin while it waits its turn.
type Binding struct {
	ID       string
	Sender   ledger.Sender
	Deadline time.Time
	Err      error
	Denied   error // Then err is the same.
}

func Bind(ctx context.Context, store *metadata.Store, r *Request, id string, sender ledger.Sender) Binding {
	b := Binding{ID: id, Sender: sender, Deadline: r.Arrived.Add(MaxHold)}
	b.Denied = r.Permit.Transaction(id)
	if b.Err = b.Denied; b.Err == nil && !sender.Implicit {
		ctx, cancel := context.WithDeadline(ctx, b.Deadline)
		defer cancel()
		b.Sender.Serial, b.Err = store.Transactions.Serial(ctx, id)
	}
	return b
}
