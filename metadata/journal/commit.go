package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/internal/pg"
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

const extendSegment = `UPDATE segments SET bytes = $3, live_bytes = live_bytes + $4 WHERE writer = $1 AND number = $2`

// settleChunk is an insert because a SELECT could miss a commit that is still in flight. The insert waits for such a commit, and
// makes a later one fail. The update changes nothing, but it is a write, so its COMMIT proves that the standby has the row that it
// found.
const settleChunk = `
INSERT INTO chunks (writer, number, committed) VALUES ($1, $2, false)
ON CONFLICT (writer, number) DO UPDATE SET committed = chunks.committed
RETURNING committed, EXISTS (SELECT FROM writers WHERE id = $1)`

var errRecovered = fmt.Errorf("%w: the database was recovered after the chunk was written", pg.ErrUnknown)

// Commits gives the batches of durable chunks their offsets, by appending entries to the journal.
type Commits struct {
	pool     *pg.Pool
	views    *Views
	segments *segments.Store
}

// NewCommits returns a Commits that appends through the views.
func NewCommits(pool *pg.Pool, views *Views, segs *segments.Store) *Commits {
	return &Commits{pool: pool, views: views, segments: segs}
}

// Commit orders durable chunks after everything that was committed before, in one transaction, and returns a verdict for each batch.
// The chunks must be of one of two kinds. Either each is a segment in the bucket, and NextSegment named them in rising order. Or
// they all lie in order in one open spooled segment, to which no other commit is running.
//
// locked is called once the shards are locked, as the caller's last chance to withdraw a batch.
//
// After ErrUnavailable, locked was not called, and the same chunks may be tried again. After ErrTooLate or ErrSealed, the chunks are
// not committed, and never will be in those segments. If the reply to COMMIT is lost, Commit settles the outcome itself, however
// long that takes. It returns ErrUnknown only if ctx ends first, if Postgres has already deleted the row that would tell, or if the
// database has been recovered since the chunks were named.
func (cs *Commits) Commit(ctx context.Context, chunks []ledger.Chunk, locked func()) ([][]ledger.Verdict, error) {
	began := time.Now()
	first, last := chunks[0], chunks[len(chunks)-1]
	if first.Segment.Writer != last.Segment.Writer {
		return nil, fmt.Errorf("%w: writer %x has expired", pg.ErrTooLate, first.Segment.Writer)
	}
	var shards *lockedShards
	var decision ledger.Decision
	var draft *redo.Draft
	err := cs.pool.Commits.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		draft = tx.Draft()
		allowed, length := true, int64(0)
		if !first.Spooled {
			segments.QueueWriterLock(tx, first.Segment, &allowed)
		}
		transactions := queueTransactionLocks(tx, transactionsOf(chunks))
		shards, err = cs.views.lockAnd(ctx, tx, needsOf(chunks), func() {
			if first.Spooled {
				pg.ScanRow(tx.Queue(lockOpenSegment, first.Segment.Writer, first.Segment.Number), &length)
			}
		})
		switch {
		case err != nil:
			return err
		case cs.segments.Replaced(first.Segment.Writer):
			return errRecovered
		case !allowed:
			return fmt.Errorf("%w: chunk %s is too old to commit", pg.ErrTooLate, first.Segment)
		case length < 0:
			return fmt.Errorf("%w: %s", pg.ErrSealed, first.Segment)
		}
		locked()
		shards.scratch.Transactions = transactions
		decision = ledger.Decide(shards.scratch, chunks, shards.now)
		for id := range decision.Enrolled {
			queueTransactionUpdate(tx, id, transactions[id])
		}
		if first.Spooled {
			segments.RememberGrowth(tx, last.Segment, length, last.Bytes)
		}
		queueChunks(tx, chunks, decision.Verdicts)
		return shards.append(tx, decision.Entries)
	})
	if errors.Is(err, pg.ErrUnknown) && !errors.Is(err, errRecovered) {
		cs.pool.Log.Warn("settling a commit", "segment", last.Segment, "err", err)
		err = cs.settleDraft(ctx, last, draft)
	}
	if err != nil {
		return nil, err
	}
	shards.publish()
	cs.views.metrics.commitSeconds.Observe(time.Since(began).Seconds())
	return decision.Verdicts, nil
}

func needsOf(chunks []ledger.Chunk) needs {
	n := needs{}
	for _, chunk := range chunks {
		for i := range chunk.Batches {
			b := &chunk.Batches[i]
			shard := n.of(b.Partition.Shard)
			shard.Partitions = append(shard.Partitions, b.Partition.ID)
			if key, ok := b.ProducerKey(); ok {
				shard.Producers = append(shard.Producers, key)
			}
		}
	}
	return n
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

// settleDraft settles a commit, and has it remembered if it happened.
func (cs *Commits) settleDraft(ctx context.Context, chunk ledger.Chunk, draft *redo.Draft) error {
	for {
		accounts := cs.pool.Keeper.Accounts()
		err := cs.settle(ctx, chunk)
		if errors.Is(err, pg.ErrSealed) || errors.Is(err, pg.ErrTooLate) {
			cs.pool.Keeper.Discard(draft)
		}
		if err != nil || cs.pool.Keeper.Confirm(draft, accounts) {
			return err
		}
	}
}

// settle learns whether the transaction that held the chunk committed, and makes sure that it never will if it has not. It returns
// nil if it did commit. A chunk is sent in at most one COMMIT, so in that case the verdicts that the caller has in memory are the
// ones that were stored.
func (cs *Commits) settle(ctx context.Context, chunk ledger.Chunk) error {
	for {
		committed, remembered, err := cs.forceOutcome(ctx, chunk)
		switch {
		case cs.segments.Replaced(chunk.Segment.Writer):
			return errRecovered
		case err == nil && committed:
			return nil
		case err == nil && remembered && chunk.Spooled:
			return fmt.Errorf("%w: a commit to %s was lost", pg.ErrSealed, chunk.Segment)
		case err == nil && remembered:
			return fmt.Errorf("%w: the commit of chunk %s was lost", pg.ErrTooLate, chunk.Segment)
		case err == nil, !pause.For(ctx, pollInterval):
			return fmt.Errorf("%w: chunk %s", pg.ErrUnknown, chunk.Segment)
		}
	}
}

// forceOutcome waits for the chunk's commit if that is in flight, and refuses it from then on. remembered is false if the row of the
// chunk's writer, or of its spooled segment, is gone. A spooled chunk has no row of its own: its segment is sealed, and the final
// length tells whether the chunk is in it.
func (cs *Commits) forceOutcome(ctx context.Context, chunk ledger.Chunk) (committed, remembered bool, err error) {
	if chunk.Spooled {
		sealed, err := cs.segments.Seal(ctx, chunk.Segment)
		return sealed.Bytes >= chunk.Bytes, sealed.State != segments.Forgotten, err
	}
	err = cs.pool.Commits.Transact(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(settleChunk, chunk.Segment.Writer, chunk.Segment.Number), &committed, &remembered)
		return nil
	})
	return committed, remembered, err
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
