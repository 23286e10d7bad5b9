package metadata

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
)

const insertTransaction = `INSERT INTO transactions (id, slot, packed) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING`

// A row that is locked is read as its last holder left it. Taking the lock is a write, so even a retry
// that changes nothing is answered only once the standby has what it found.
const lockTransactions = `SELECT id, packed FROM transactions WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE`

const selectSerial = `SELECT coalesce((SELECT serial FROM transactions WHERE id = $1), 0)`

const updateTransaction = `UPDATE transactions SET packed = $2, serial = $3, deadline = $4, updated_at = now() WHERE id = $1`

func queueTransactionLocks(tx *session, ids []string) map[string]*ledger.Transaction {
	locked := map[string]*ledger.Transaction{}
	if len(ids) > 0 {
		eachTransaction(tx, lockTransactions, byteStrings(ids), func(id string, t *ledger.Transaction) { locked[id] = t })
	}
	return locked
}

func eachTransaction(db *session, sql string, arg any, fn func(id string, t *ledger.Transaction)) {
	var id, packed []byte
	eachRow(db.queue(sql, arg), []any{&id, &packed}, func() error {
		t, err := ledger.UnpackTransaction(packed)
		fn(string(id), t)
		return err
	})
}

func byteStrings(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

func queueTransactionUpdate(tx *session, id string, t *ledger.Transaction) {
	var deadline *int64
	if t.State == ledger.Ongoing {
		deadline = new(t.Deadline())
	}
	tx.queue(updateTransaction, []byte(id), t.Pack(), t.Serial, deadline)
}

// A transactionChange is a Postgres transaction that holds a transactional id's row.
type transactionChange struct {
	*session
	*ledger.Transaction
	now   int64
	spare ledger.ProducerID // Issued if the Transaction may need one.
}

// changeTransaction stores what change makes of a transactional id's state. If that ends a transaction,
// its markers and its groups' offsets are part of the same commit: no transaction is ever half written.
// before may queue statements to precede the lock.
func (s *Store) changeTransaction(
	ctx context.Context, id string, before func(*session), change func(*transactionChange) (*ledger.Ending, error),
) (ledger.Identity, error) {
	var c *transactionChange
	var ended *turn
	err := transact(ctx, s.work, func(tx *session) (err error) {
		before(tx)
		if c, err = lockTransaction(ctx, tx, id); err != nil {
			return err
		}
		was := c.Pack()
		ending, err := change(c)
		if err != nil {
			return err
		}
		if !bytes.Equal(was, c.Pack()) {
			queueTransactionUpdate(tx, id, c.Transaction)
		}
		if ending != nil {
			ended, err = s.writeEnding(ctx, tx, id, ending)
		}
		return err
	})
	if err != nil {
		return ledger.Nobody, err
	}
	if ended != nil {
		ended.publish()
	}
	return c.Identity, nil
}

func lockTransaction(ctx context.Context, tx *session, id string) (*transactionChange, error) {
	c := &transactionChange{session: tx}
	locked := queueTransactionLocks(tx, []string{id})
	scanRow(tx.queue(selectClock), &c.now)
	if err := tx.send(ctx); err != nil {
		return nil, err
	}
	if c.Transaction = locked[id]; c.Transaction == nil {
		return nil, ledger.ErrWrongProducer
	}
	if !c.NeedsProducerID() {
		return c, nil
	}
	scanRow(tx.queue(issueProducerID), &c.spare)
	return c, tx.send(ctx)
}

func (s *Store) writeEnding(ctx context.Context, tx *session, id string, ending *ledger.Ending) (*turn, error) {
	queuePendingOffsetsEnd(tx, id, ending)
	n := needs{}
	for _, p := range ending.Partitions {
		shard := n.of(p.Shard)
		shard.Partitions, shard.Producers = append(shard.Partitions, p.ID), append(shard.Producers, ending.Key(p))
	}
	t, err := s.takeTurn(ctx, tx, n)
	if err != nil {
		return nil, err
	}
	entries, ok := ledger.End(t.scratch, ending, t.now)
	if !ok {
		return nil, fmt.Errorf("%w: a shard of the transaction takes no writes", ErrUnavailable)
	}
	return t, t.append(tx, entries)
}

func nothingFirst(*session) {}

// InitTransactional gives a transactional id to a producer, and fences the one that had it. See ledger.Transaction.Init.
func (s *Store) InitTransactional(ctx context.Context, id string, expected ledger.Identity, timeoutMs int32) (ledger.Identity, error) {
	create := func(tx *session) { tx.queue(insertTransaction, []byte(id), SlotOf(id), ledger.NewTransaction().Pack()) }
	return s.changeTransaction(ctx, id, create, func(c *transactionChange) (*ledger.Ending, error) {
		return c.Init(expected, timeoutMs, c.spare)
	})
}

// Enrol adds partitions and groups to a producer's transaction, which it begins if none is open.
func (s *Store) Enrol(ctx context.Context, id string, sender ledger.Identity, partitions []ledger.Partition, groups []string) error {
	_, err := s.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		return nil, c.Enrol(sender, partitions, groups, c.now)
	})
	return err
}

// EndTransaction commits or aborts, and returns the identity with which the producer goes on.
func (s *Store) EndTransaction(ctx context.Context, id string, sender ledger.Sender, commit bool) (ledger.Identity, error) {
	return s.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		before := *c.Transaction
		ending, err := c.End(sender, commit, c.spare)
		if before.State != ledger.Ongoing && before.Identity != c.Identity {
			c.StartedAt = c.now // An abort with nothing open counts as a transaction of no length.
		}
		return ending, err
	})
}

// TransactionSerial returns the serial number that binds a request to the transaction that is newest now.
func (s *Store) TransactionSerial(ctx context.Context, id string) (serial int64, err error) {
	db := read(s.work)
	scanRow(db.queue(selectSerial, []byte(id)), &serial)
	err = db.send(ctx)
	return serial, err
}

func transactionsOf(chunks []ledger.Chunk) []string {
	ids := map[string]bool{}
	for _, chunk := range chunks {
		for i := range chunk.Batches {
			if m := chunk.Batches[i].Transaction; m != nil {
				ids[m.ID] = true
			}
		}
	}
	return slices.Collect(maps.Keys(ids))
}
