package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/recent"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/segments"
)

const insertChunks = `INSERT INTO chunks (writer, number, committed) SELECT $1, unnest($2::bigint[]), true`

const insertSegments = `
INSERT INTO segments (writer, number, bytes, live_bytes)
SELECT $1, * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[])`

// A commit that stored no batch has no entry to show whether a database has it, so it may be replayed onto its own rows.
const (
	replayChunks   = insertChunks + ` ON CONFLICT DO NOTHING`
	replaySegments = insertSegments + ` ON CONFLICT DO NOTHING`
)

// lockOpenSegment returns the segment's length, or -1 if it is not open.
const lockOpenSegment = `
SELECT coalesce((SELECT CASE state WHEN 'open' THEN bytes END FROM segments WHERE writer = $1 AND number = $2 FOR NO KEY UPDATE), -1)`

const presumeOpenSegment = `SELECT presume((` + lockOpenSegment + `) = $3)`

const extendSegment = `UPDATE segments SET bytes = $3, live_bytes = live_bytes + $4 WHERE writer = $1 AND number = $2`

// deleteVoidChunk makes way for another try. The lost try stays refused, because the void row goes only if the chunk's row comes. It
// must be sent before the round trip that commits, so that settling the new try waits for its transaction.
const deleteVoidChunk = `DELETE FROM chunks WHERE writer = $1 AND number = $2 AND NOT committed`

var errRecovered = fmt.Errorf("%w: the database was recovered after the chunk was written", pg.ErrUnknown)

// Commits gives the batches of durable chunks their offsets, by appending entries to the journal.
type Commits struct {
	pool     *pg.Pool
	views    *Views
	segments *segments.Store
	lengths  recent.Map[segment.ID, int64] // How far this process has committed its spooled segments.
}

// NewCommits returns a Commits that appends through the views.
func NewCommits(pool *pg.Pool, views *Views, segs *segments.Store) *Commits {
	return &Commits{pool: pool, views: views, segments: segs}
}

// Commit orders durable chunks after everything that was committed before, in one transaction, and returns a verdict for each batch.
// The chunks must be of one of two kinds. Either each is a segment in the bucket, and NextSegment named them in rising order. Or
// they all lie in order in one open spooled segment, to which no other commit is running.
//
// admit is the caller's last chance to withdraw a batch. Nothing else is appended to the batches' shards between its last call and the
// commit. It is called again if the commit has to be decided again, and may have been called even if Commit fails.
//
// After ErrUnavailable, the same chunks may be tried again. After ErrTooLate or ErrSealed, the chunks are not committed, and never
// will be in those segments. If the reply to COMMIT is lost, Commit settles the outcome itself, however long that takes. It returns
// ErrUnknown only if ctx ends first, if Postgres has already deleted the row that would tell, or if the database has been recovered
// since the chunks were named.
func (cs *Commits) Commit(ctx context.Context, chunks []ledger.Chunk, admit func()) ([][]ledger.Verdict, error) {
	began := time.Now()
	first, last := chunks[0], chunks[len(chunks)-1]
	if first.Segment.Writer != last.Segment.Writer {
		return nil, fmt.Errorf("%w: writer %x has expired", pg.ErrTooLate, first.Segment.Writer)
	}
	c := &commit{Commits: cs, chunks: chunks, admit: admit}
	err := c.try(ctx, cs.pool.Commits.TransactPresuming)
	if c.presumed && errors.Is(err, pg.ErrTooLate) {
		// A presumed commit finds out only from its COMMIT that its connection was dead. That should not cost the chunks their upload.
		c.voided = true
		err = c.try(ctx, cs.pool.Commits.Transact)
	}
	if err != nil {
		return nil, err
	}
	if last.Spooled {
		cs.lengths.Set(last.Segment, last.Bytes, 0)
	}
	c.transactions.publish()
	c.shards.publish()
	cs.views.metrics.commitSeconds.Observe(time.Since(began).Seconds())
	return c.decision.Verdicts, nil
}

// A commit is the state of one call of Commit.
type commit struct {
	*Commits
	chunks []ledger.Chunk
	admit  func()
	voided bool // An earlier try was lost, and settling it has left a void row for the last chunk.

	// Each try sets the rest afresh.
	presumed     bool
	draft        *redo.Draft
	transactions *lockedTransactions
	shards       *lockedShards
	length       int64 // Of the chunks' segment, if that is spooled.
	decision     ledger.Decision
}

func (c *commit) last() ledger.Chunk { return c.chunks[len(c.chunks)-1] }

// try runs the commit's transaction, and settles it if its outcome is unknown.
func (c *commit) try(ctx context.Context, transact func(context.Context, func(*pg.Pipeline) error) error) error {
	err := transact(ctx, func(tx *pg.Pipeline) (err error) {
		c.presumed, c.draft = tx.Presuming(), tx.Draft()
		if c.presumed {
			err = c.presume(tx)
		} else {
			err = c.lock(ctx, tx)
		}
		if err != nil {
			return err
		}
		return c.decide(tx)
	})
	if errors.Is(err, pg.ErrUnknown) && !errors.Is(err, errRecovered) {
		c.pool.Log.Warn("settling a commit", "segment", c.last().Segment, "err", err)
		c.shards.missedReply()
		err = c.settleDraft(ctx, c.last(), c.draft)
	}
	return err
}

// lock takes the commit's locks and reads what they guard, in a round trip of its own.
func (c *commit) lock(ctx context.Context, tx *pg.Pipeline) (err error) {
	first, allowed := c.chunks[0], true
	if !first.Spooled {
		segments.QueueWriterLock(tx, first.Segment, &allowed)
	}
	c.transactions = c.views.queueTransactionLocks(tx, transactionsOf(c.chunks))
	c.shards, err = c.views.lockAnd(ctx, tx, needsOf(c.chunks), func() {
		if first.Spooled {
			pg.ScanRow(tx.Queue(lockOpenSegment, first.Segment.Writer, first.Segment.Number), &c.length)
		}
		if c.voided {
			tx.Remembering(func() { tx.Queue(deleteVoidChunk, first.Segment.Writer, c.last().Segment.Number) })
		}
	})
	switch {
	case err != nil:
		return err
	case c.segments.Replaced(first.Segment.Writer):
		return errRecovered
	case !allowed:
		return fmt.Errorf("%w: chunk %s is too old to commit", pg.ErrTooLate, first.Segment)
	case c.length < 0:
		return fmt.Errorf("%w: %s", pg.ErrSealed, first.Segment)
	}
	return nil
}

// presume queues the same locks as lock, and presumes that they guard what this process last left there.
func (c *commit) presume(tx *pg.Pipeline) (err error) {
	first := c.chunks[0]
	// A LogAppendTime batch shows the time of its commit to clients, so an estimate of that time will not do.
	if c.segments.Replaced(first.Segment.Writer) || slices.ContainsFunc(c.chunks, hasLogAppendTime) {
		return pg.ErrMustRead
	}
	if !first.Spooled {
		segments.PresumeWriter(tx, first.Segment)
	}
	if c.transactions, err = c.views.presumeTransactions(tx, transactionsOf(c.chunks)); err != nil {
		return err
	}
	if c.shards, err = c.views.presume(tx, needsOf(c.chunks)); err != nil {
		return err
	}
	if first.Spooled {
		c.length, _ = c.lengths.Get(first.Segment)
		tx.Queue(presumeOpenSegment, first.Segment.Writer, first.Segment.Number, c.length)
	}
	return nil
}

// decide gives the batches their verdicts, and queues the writes.
func (c *commit) decide(tx *pg.Pipeline) error {
	c.admit()
	c.shards.scratch.Transactions = c.transactions.states
	c.decision = ledger.Decide(c.shards.scratch, c.chunks, c.shards.now)
	for id := range c.decision.Enrolled {
		c.transactions.update(id)
	}
	if last := c.last(); last.Spooled {
		segments.RememberGrowth(tx, last.Segment, c.length, last.Bytes)
	}
	queueChunks(tx, c.chunks, c.decision.Verdicts)
	return c.shards.append(tx, c.decision.Entries)
}

func hasLogAppendTime(c ledger.Chunk) bool {
	return slices.ContainsFunc(c.Batches, func(b ledger.Batch) bool { return b.LogAppendTime })
}

func needsOf(chunks []ledger.Chunk) needs {
	n := needs{}
	for _, chunk := range chunks {
		for i := range chunk.Batches {
			b := &chunk.Batches[i]
			shard := n.of(b.Partition.Shard)
			shard.Partitions = appendUnlessLast(shard.Partitions, b.Partition.ID)
			if key, ok := b.ProducerKey(); ok {
				shard.Producers = appendUnlessLast(shard.Producers, key)
			}
		}
	}
	return n
}

func appendUnlessLast[T comparable](list []T, v T) []T {
	if len(list) > 0 && list[len(list)-1] == v {
		return list
	}
	return append(list, v)
}

func queueChunks(tx *pg.Pipeline, chunks []ledger.Chunk, verdicts [][]ledger.Verdict) {
	numbers, sizes, live := make([]int64, len(chunks)), make([]int64, len(chunks)), make([]int64, len(chunks))
	var allLive int64
	for i, chunk := range chunks {
		numbers[i], sizes[i] = chunk.Segment.Number, chunk.Bytes
		for j, v := range verdicts[i] {
			if v.Outcome == ledger.Stored {
				live[i] += chunk.Batches[j].Length
			}
		}
		allLive += live[i]
	}
	last := chunks[len(chunks)-1]
	writer := last.Segment.Writer
	if last.Spooled {
		tx.Remembering(func() { tx.Queue(extendSegment, writer, last.Segment.Number, last.Bytes, allLive) })
		return
	}
	tx.Queue(insertChunks, writer, numbers)
	tx.Queue(insertSegments, writer, numbers, sizes, live)
	tx.Draft().Add(replayChunks, writer, numbers)
	tx.Draft().Add(replaySegments, writer, numbers, sizes, live)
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

// MayHaveForgotten reports whether a partition that does not know the producer can have lost its state,
// by expiry or because the topic was deleted and created again.
func (cs *Commits) MayHaveForgotten(id ledger.ProducerID) bool {
	return int64(id) <= cs.views.forgottenThrough.Load()
}

// StillEarly takes a batch that came before its predecessor in its producer's sequence. It reports whether that predecessor is still
// missing from this process's view.
func (cs *Commits) StillEarly(b *ledger.Batch) bool {
	key, _ := b.ProducerKey()
	sh := &cs.views.shards[b.Partition.Shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	p, held := sh.producer(key)
	if !held {
		return true
	}
	log, _ := sh.view.Log(b.Partition.ID)
	return p.JudgeIn(log, b).Outcome == ledger.Early
}
