package journal

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/pg"
)

const insertTransaction = `INSERT INTO transactions (id, slot, packed) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING`

const selectSerial = `SELECT coalesce((SELECT serial FROM transactions WHERE id = $1), 0)`

func eachTransaction(db *pg.Pipeline, sql string, arg any, fn func(id string, t *ledger.Transaction)) {
	var id, packed []byte
	pg.EachRow(db.Queue(sql, arg), []any{&id, &packed}, func() error {
		t, err := ledger.UnpackTransaction(packed)
		fn(string(id), t)
		return err
	})
}

// Transactions keeps the state of transactional ids, and ends their transactions.
type Transactions struct {
	pool  *pg.Pool
	views *Views
}

// NewTransactions returns a Transactions that appends its markers through the views.
func NewTransactions(pool *pg.Pool, views *Views) *Transactions {
	return &Transactions{pool: pool, views: views}
}

// A transactionChange is a Postgres transaction that has locked a transactional id's row, with the state that it read there.
type transactionChange struct {
	*pg.Pipeline
	*ledger.Transaction
	locked *lockedTransactions
	now    int64
	spare  ledger.ProducerID // A new producer id, issued only if the Transaction may need one.
	// holdsMore is set if the change has added pending offsets. The row is then stamped even if its state is the same, so that the
	// transaction's end is never replayed without them.
	holdsMore bool
}

// changeTransaction locks a transactional id's row, lets change modify its state, and stores the result. If the change ends a
// transaction, the markers and the groups' offsets are written in the same commit, so no transaction is ever half ended. before may
// queue statements that must precede the lock. Both may be called twice, since the change is first tried on the row as this process
// last left it.
func (ts *Transactions) changeTransaction(
	ctx context.Context, id string, before func(*pg.Pipeline), change func(*transactionChange) (*ledger.Ending, error),
) (ledger.Identity, error) {
	var c *transactionChange
	var ended *lockedShards
	err := ts.pool.Work.TransactPresuming(ctx, func(tx *pg.Pipeline) (err error) {
		ended = nil
		tx.Remembering(func() { before(tx) })
		if c, err = ts.lockTransaction(ctx, tx, id); err != nil {
			return err
		}
		was := c.Pack()
		ending, err := change(c)
		if err != nil {
			return err
		}
		if c.holdsMore || !bytes.Equal(was, c.Pack()) {
			c.locked.update(id)
		}
		if ending != nil {
			ended, err = ts.writeEnding(ctx, tx, id, ending)
		}
		return err
	})
	if err != nil {
		return ledger.Nobody, err
	}
	c.locked.publish()
	if ended != nil {
		ended.publish()
	}
	return c.Identity, nil
}

func (ts *Transactions) lockTransaction(ctx context.Context, tx *pg.Pipeline, id string) (_ *transactionChange, err error) {
	c := &transactionChange{Pipeline: tx}
	if !tx.Presuming() {
		c.locked = ts.views.queueTransactionLocks(tx, []string{id})
		tx.QueueClockAndStamp(&c.now)
		err = tx.Send(ctx)
	} else if c.locked, err = ts.views.presumeTransactions(tx, []string{id}); err == nil {
		c.now, err = tx.PresumeClockAndStamp()
	}
	if err != nil {
		return nil, err
	}
	if c.Transaction = c.locked.states[id]; c.Transaction == nil {
		return nil, ledger.ErrWrongProducer
	}
	if !c.NeedsProducerID() {
		return c, nil
	}
	queueNewProducerID(tx, &c.spare)
	return c, tx.Send(ctx)
}

func (ts *Transactions) writeEnding(ctx context.Context, tx *pg.Pipeline, id string, ending *ledger.Ending) (*lockedShards, error) {
	stampGroups := groups.QueuePendingOffsetsEnd(tx, id, ending)
	n := needs{}
	for _, p := range ending.Partitions {
		shard := n.of(p.Shard)
		shard.Partitions, shard.Producers = append(shard.Partitions, p.ID), append(shard.Producers, ending.Key(p))
	}
	var locked *lockedShards
	var err error
	// The groups' stamps have to be read, so an ending with groups is never presumed: lock refuses it.
	if tx.Presuming() && len(ending.Groups) == 0 {
		locked, err = ts.views.presume(tx, n)
	} else {
		locked, err = ts.views.lock(ctx, tx, n)
	}
	if err != nil {
		return nil, err
	}
	stampGroups()
	entries, ok := ledger.End(locked.scratch, ending, locked.now)
	if !ok {
		return nil, fmt.Errorf("%w: a shard of the transaction takes no writes", pg.ErrUnavailable)
	}
	return locked, locked.append(tx, entries)
}

func nothingFirst(*pg.Pipeline) {}

// Init gives a transactional id to a producer, and fences the one that had it. See ledger.Transaction.Init.
func (ts *Transactions) Init(ctx context.Context, id string, expected ledger.Identity, timeoutMs int32) (ledger.Identity, error) {
	create := func(tx *pg.Pipeline) {
		tx.Queue(insertTransaction, []byte(id), groups.SlotOf(id), ledger.NewTransaction().Pack())
	}
	return ts.changeTransaction(ctx, id, create, func(c *transactionChange) (*ledger.Ending, error) {
		return c.Init(expected, timeoutMs, c.spare)
	})
}

// Abort aborts the transaction that began at startedAt, and fences its producer. See ledger.Transaction.Abort.
func (ts *Transactions) Abort(ctx context.Context, id string, startedAt int64) (ledger.Identity, error) {
	return ts.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		return c.Abort(startedAt, c.spare)
	})
}

// Enrol adds partitions and groups to a producer's transaction, which it begins if none is open.
func (ts *Transactions) Enrol(ctx context.Context, id string, sender ledger.Identity, partitions []ledger.Partition, groupIDs []string) error {
	_, err := ts.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		return nil, c.Enrol(sender, partitions, slices.Clone(groupIDs), c.now)
	})
	return err
}

// End commits or aborts, and returns the identity with which the producer goes on.
func (ts *Transactions) End(ctx context.Context, id string, sender ledger.Sender, commit bool) (ledger.Identity, error) {
	return ts.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		before := *c.Transaction
		ending, err := c.End(sender, commit, c.spare)
		if before.State != ledger.Ongoing && before.Identity != c.Identity {
			c.StartedAt = c.now // An abort with nothing open counts as a transaction of no length.
		}
		return ending, err
	})
}

// CommitOffsets stores a group's offsets, which take effect if the sender's transaction commits.
// It fails with ErrConflict if the group has moved on since it admitted them. The caller must then ask the group again.
func (ts *Transactions) CommitOffsets(
	ctx context.Context, id string, sender ledger.Sender, fence groups.Fence, offsets map[groups.TopicPartition]*groups.CommittedOffset,
) error {
	_, err := ts.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		if err := c.AdmitOffsets(sender, fence.Group, c.now); err != nil {
			return nil, err
		}
		checkFence := groups.QueueFenceCheck(c.Pipeline, fence)
		if err := c.Send(ctx); err != nil {
			return nil, err
		}
		if err := checkFence(); err != nil {
			return nil, err
		}
		groups.QueuePendingOffsets(c.Pipeline, id, fence, offsets)
		ts.rememberInputs(c.Pipeline, offsets)
		c.holdsMore = true
		return nil, nil
	})
	return err
}

// Serial returns the serial number of a transactional id's newest transaction, or 0 if the id does not exist. A request that carries
// this number cannot land in a later transaction.
func (ts *Transactions) Serial(ctx context.Context, id string) (serial int64, err error) {
	db := ts.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectSerial, []byte(id)), &serial)
	err = db.Send(ctx)
	return serial, err
}
