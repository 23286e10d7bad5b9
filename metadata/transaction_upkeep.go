package metadata

import (
	"cmp"
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	timeoutCheckInterval = 500 * time.Millisecond
	// Any gateway aborts a transaction that is this late, if the one that its id is routed to has not.
	overdueTimeout = 5 * time.Second
	// transactionExpiry is how long an id is kept after its last transaction.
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

// abortTimedOut keeps a producer that has died from holding its partitions' stable offsets back.
func (s *Store) abortTimedOut(ctx context.Context, routedHere func(ledger.Shard) bool) error {
	var due []string
	var id []byte
	var slot ledger.Shard
	var lateMs int64
	db := read(s.work)
	eachRow(db.queue(selectTimedOut), []any{&id, &slot, &lateMs}, func() error {
		if routedHere(slot) || lateMs > overdueTimeout.Milliseconds() {
			due = append(due, string(id))
		}
		return nil
	})
	err := db.send(ctx)
	for _, id := range due {
		_, failed := s.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
			return c.TimeOut(c.now, c.spare), nil
		})
		err = cmp.Or(err, failed)
	}
	return err
}

func (s *Store) expireTransactions(ctx context.Context) error {
	return transact(ctx, s.work, func(tx *session) error {
		tx.queue(deleteIdleTransactions, transactionExpiry)
		return nil
	})
}

// Transactions returns the state of those of the transactional ids that exist.
func (s *Store) Transactions(ctx context.Context, ids []string) (map[string]*ledger.Transaction, error) {
	return s.readTransactions(ctx, selectTransactions, byteStrings(ids))
}

// SlotTransactions returns the state of every transactional id in the slots.
func (s *Store) SlotTransactions(ctx context.Context, slots []ledger.Shard) (map[string]*ledger.Transaction, error) {
	return s.readTransactions(ctx, selectSlotTransactions, slots)
}

func (s *Store) readTransactions(ctx context.Context, sql string, arg any) (map[string]*ledger.Transaction, error) {
	found := map[string]*ledger.Transaction{}
	db := read(s.work)
	eachTransaction(db, sql, arg, func(id string, t *ledger.Transaction) { found[id] = t })
	if err := db.send(ctx); err != nil {
		return nil, err
	}
	return found, nil
}
