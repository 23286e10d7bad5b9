package journal

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/jumps"
	"github.com/silt/silt/metadata/segments"
)

// transactionsPerPage bounds the transactional ids that one statement reads, and that one transaction fences.
const transactionsPerPage = 2000

// Salvage makes the changes to the journal and to transactions that follow a loss of commits.
// It reads all that it needs from Postgres, so it works whether or not the views are being refreshed.
type Salvage struct {
	pool         *pg.Pool
	views        *Views
	topics       *Topics
	transactions *Transactions
}

// NewSalvage returns a Salvage that appends through the views.
func NewSalvage(pool *pg.Pool, views *Views) *Salvage {
	return &Salvage{pool: pool, views: views, topics: NewTopics(pool, views), transactions: NewTransactions(pool, views)}
}

// A Home is a partition with the topic and index under which clients know it.
type Home struct {
	ledger.Partition
	Topic string
	Index int32
	// Copying says that the partition's offsets are those of a mirror's source.
	Copying bool
}

const selectHomes = `SELECT name, partition_ids, shards, mirror_state FROM topics WHERE cardinality(shards) > 0`

// Homes returns every partition, including those of deleted topics that are kept.
func (s *Salvage) Homes(ctx context.Context) (homes []Home, err error) {
	var name string
	var ids []int64
	var shards []int16
	var m Mirror
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectHomes), []any{&name, &ids, &shards, &m.State}, func() error {
		for i, p := range partitionsOf(ids, shards) {
			homes = append(homes, Home{Partition: p, Topic: name, Index: int32(i), Copying: m.Copying()})
		}
		return nil
	})
	err = db.Send(ctx)
	return homes, err
}

// Jump appends a gap to each of some partitions of a shard, and returns the gaps. With dryRun it only returns them.
func (s *Salvage) Jump(
	ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, width ledger.Offset, dryRun bool,
) (gaps []ledger.Append, _ error) {
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		locked, err := s.lock(ctx, tx, needs{shard: {Partitions: ids}})
		if err != nil {
			return err
		}
		e := ledger.Jump(locked.scratch, ids, width, locked.now)
		gaps = e.Appends
		if dryRun {
			return pg.ErrRollBack
		}
		return locked.append(tx, ledger.Entries{shard: e})
	})
	return gaps, unlessRolledBack(err)
}

// lock is like Views.lock, and fails if a shard is stopped. Its partitions would otherwise look as if they did not exist.
func (s *Salvage) lock(ctx context.Context, tx *pg.Pipeline, n needs) (*lockedShards, error) {
	locked, err := s.views.lock(ctx, tx, n)
	if err == nil && len(locked.reports) < len(n) {
		return nil, fmt.Errorf("%w: the journal of a shard cannot be read", pg.ErrUnavailable)
	}
	return locked, err
}

func unlessRolledBack(err error) error {
	if errors.Is(err, pg.ErrRollBack) {
		return nil
	}
	return err
}

// Load returns the state of the partitions and producers that some batches belong to.
func (s *Salvage) Load(ctx context.Context, batches []ledger.Batch) (scratch *ledger.Scratch, _ error) {
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		locked, err := s.lock(ctx, tx, needsOf([]ledger.Chunk{{Batches: batches}}))
		if err != nil {
			return err
		}
		scratch = locked.scratch
		return pg.ErrRollBack
	})
	return scratch, unlessRolledBack(err)
}

// Commit stores a step of a salvage together with its batches, which ledger.Salvage judges. The chunk must be a whole segment in the
// bucket, or have no batches. Commit fails with ErrConflict if another salvage has got in between.
// After any error the caller must read the salvage's progress again.
func (s *Salvage) Commit(ctx context.Context, step jumps.Step, chunk ledger.Chunk, lostAt int64) ([]ledger.Verdict, error) {
	var locked *lockedShards
	var decision ledger.Decision
	chunks := []ledger.Chunk{chunk}
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		allowed := true
		if len(chunk.Batches) > 0 {
			segments.QueueWriterLock(tx, chunk.Segment, &allowed)
		}
		checkAlone := step.QueueLock(tx)
		if locked, err = s.lock(ctx, tx, needsOf(chunks)); err != nil {
			return err
		}
		var writable bool
		decision, writable = ledger.Salvage(locked.scratch, chunk, lostAt, locked.now)
		switch {
		case !allowed:
			return fmt.Errorf("%w: segment %s is too old to commit", pg.ErrTooLate, chunk.Segment)
		case !writable:
			return fmt.Errorf("%w: a shard takes no writes", pg.ErrUnavailable)
		case checkAlone() != nil:
			return checkAlone()
		}
		tx.Remembering(func() { step.Queue(tx) }) // A gateway that replays the batches must replay the progress too.
		if len(chunk.Batches) > 0 {
			queueChunks(tx, chunks, decision.Verdicts)
		}
		return locked.append(tx, decision.Entries)
	})
	if err != nil {
		return nil, err
	}
	locked.publish()
	return decision.Verdicts[0], nil
}

const selectFirstPartition = `
SELECT partition_ids[1], shards[1] FROM topics WHERE replace(name, '.', '_') = replace($1, '.', '_') AND deleted_at IS NULL`

// Shelter creates a topic unless it exists, and returns its first partition.
func (s *Salvage) Shelter(ctx context.Context, t NewTopic) (p ledger.Partition, _ error) {
	change := Creation(t)
	if err := unlessRolledBack(s.topics.commitTopics(ctx, []*TopicChange{&change}, false)); err != nil {
		return p, err
	}
	if change.Err != nil && !errors.Is(change.Err, ErrTopicExists) {
		return p, change.Err
	}
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectFirstPartition, t.Name), &p.ID, &p.Shard)
	err := db.Send(ctx)
	return p, err
}

// Abort aborts a transactional id's open transaction as its timeout would, and records that for a jump.
func (s *Salvage) Abort(ctx context.Context, jump int64, id string) error {
	_, err := s.transactions.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		if c.State == ledger.Ongoing {
			jumps.QueueAbort(c.Pipeline, jump, id, c.Identity)
		}
		return c.TimeOut(math.MaxInt64, c.spare), nil
	})
	return err
}

const selectTransactionsAfter = `SELECT id, packed FROM transactions WHERE id > $1 ORDER BY id LIMIT $2`

// EachTransaction visits every transactional id, a page at a time. visit may use the store.
func (s *Salvage) EachTransaction(ctx context.Context, visit func(page map[string]*ledger.Transaction) error) error {
	for after := ""; ; {
		page := map[string]*ledger.Transaction{}
		var id, packed []byte
		db := s.pool.Work.Pipeline()
		pg.EachRow(db.Queue(selectTransactionsAfter, []byte(after), transactionsPerPage), []any{&id, &packed}, func() (err error) {
			after = string(id)
			page[after], err = ledger.UnpackTransaction(packed)
			return err
		})
		if err := db.Send(ctx); err != nil || len(page) == 0 {
			return err
		}
		if err := visit(page); err != nil {
			return err
		}
	}
}

const issueProducerIDs = `UPDATE producer_ids SET issued_through = issued_through + $1 WHERE one RETURNING issued_through - $1 + 1`

// Fence applies ledger.Transaction.Jump to transactional ids, which must have no open transaction.
func (s *Salvage) Fence(ctx context.Context, ids []string) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		locked := s.views.queueTransactionLocks(tx, ids)
		var spare ledger.ProducerID
		pg.ScanRow(tx.Queue(issueProducerIDs, len(ids)), &spare)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		for id, t := range locked.states {
			if t.State == ledger.Ongoing {
				return fmt.Errorf("%w: transactional id %q has an open transaction", pg.ErrConflict, id)
			}
			t.Jump(spare)
			locked.update(id)
			spare++
		}
		return nil
	})
}
