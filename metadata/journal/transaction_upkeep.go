package journal

import (
	"cmp"
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const (
	// A transaction that has timed out is aborted by the gateway that its slot is routed to. Once it is overdueTimeout late, any
	// gateway aborts it.
	overdueTimeout = 5 * time.Second
	// transactionExpiry is how long a transactional id is kept after its last transaction.
	transactionExpiry = 7 * 24 * time.Hour
)

const selectTimedOut = `
WITH clock AS (SELECT (extract(epoch FROM now()) * 1000)::bigint AS ms)
SELECT id, slot, (SELECT ms FROM clock) - deadline FROM transactions WHERE deadline <= (SELECT ms FROM clock)
ORDER BY deadline LIMIT 1000`

const deleteIdleTransactions = `
DELETE FROM transactions WHERE id = ANY (ARRAY(
    SELECT id FROM transactions WHERE deadline IS NULL AND updated_at < now() - $1::interval
    LIMIT 100000 FOR UPDATE SKIP LOCKED))`

const selectTransactions = `SELECT id, packed FROM transactions WHERE id = ANY ($1)`

const selectSlotTransactions = `SELECT id, packed FROM transactions WHERE slot = ANY ($1)`

// AbortTimedOut aborts transactions that have passed their timeout, so that a producer that has died does not hold back the stable
// offsets of its partitions.
func (ts *Transactions) AbortTimedOut(ctx context.Context, routedHere func(ledger.Shard) bool) error {
	var due []string
	var id []byte
	var slot ledger.Shard
	var lateMs int64
	db := ts.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectTimedOut), []any{&id, &slot, &lateMs}, func() error {
		if routedHere(slot) || lateMs > overdueTimeout.Milliseconds() {
			due = append(due, string(id))
		}
		return nil
	})
	err := db.Send(ctx)
	for _, id := range due {
		_, failed := ts.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
			return c.TimeOut(c.now, c.spare), nil
		})
		err = cmp.Or(err, failed)
	}
	return err
}

// ExpireIdle deletes the transactional ids that have had no transaction for a transactionExpiry.
func (ts *Transactions) ExpireIdle(ctx context.Context) error {
	return ts.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteIdleTransactions, transactionExpiry)
		return nil
	})
}

// ByID returns the state of those of the transactional ids that exist.
func (ts *Transactions) ByID(ctx context.Context, ids []string) (map[string]*ledger.Transaction, error) {
	return ts.readTransactions(ctx, selectTransactions, pg.ByteStrings(ids))
}

// InSlots returns the state of every transactional id in the slots.
func (ts *Transactions) InSlots(ctx context.Context, slots []ledger.Shard) (map[string]*ledger.Transaction, error) {
	return ts.readTransactions(ctx, selectSlotTransactions, slots)
}

func (ts *Transactions) readTransactions(ctx context.Context, sql string, arg any) (map[string]*ledger.Transaction, error) {
	found := map[string]*ledger.Transaction{}
	db := ts.pool.Work.Pipeline()
	eachTransaction(db, sql, arg, func(id string, t *ledger.Transaction) { found[id] = t })
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	return found, nil
}

const selectOpenTransactions = `SELECT id, packed FROM transactions WHERE deadline IS NOT NULL ORDER BY deadline LIMIT $1`

// Ongoing returns up to limit open transactions, keyed by transactional id. It picks those that will time out first.
func (ts *Transactions) Ongoing(ctx context.Context, limit int) (map[string]*ledger.Transaction, error) {
	return ts.readTransactions(ctx, selectOpenTransactions, limit)
}
