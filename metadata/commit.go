package metadata

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
)

// The lock keeps the floor from rising, and the row from expiring, until the commit has ended.
const lockWriter = `SELECT coalesce((SELECT floor < $2 FROM writers WHERE id = $1 FOR SHARE), false)`

const insertChunks = `INSERT INTO chunks (writer, number, committed) SELECT $1, unnest($2::bigint[]), true`

const insertSegments = `
INSERT INTO segments (writer, number, bytes, live_bytes)
SELECT $1, * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[])`

const lockOpenSegment = `
SELECT coalesce((SELECT state = 'open' FROM segments WHERE writer = $1 AND number = $2 FOR NO KEY UPDATE), false)`

const extendSegment = `UPDATE segments SET bytes = $3, live_bytes = live_bytes + $4 WHERE writer = $1 AND number = $2`

// A SELECT could miss a commit that is still in flight; this insert waits for it, or makes it fail.
// The update changes nothing, but it is a write, so its COMMIT proves that the standby has what it found.
const settleChunk = `
INSERT INTO chunks (writer, number, committed) VALUES ($1, $2, false)
ON CONFLICT (writer, number) DO UPDATE SET committed = chunks.committed
RETURNING committed, EXISTS (SELECT FROM writers WHERE id = $1)`

// Commit orders durable chunks after everything committed before, in one transaction, and returns a verdict
// for each batch. Either each chunk is a segment in the bucket, named by NextSegment in rising order,
// or all lie in order in one open segment, and no other commit to that overlaps this one.
//
// locked is called once the shards are locked, as the last chance to withdraw a batch.
// After ErrUnavailable it was not called, and the same chunks may be tried again. After ErrFenced or ErrSealed
// they are not committed and never will be in that place. Commit settles an unknown outcome itself,
// however long that takes; it returns ErrUnknown only if ctx ends or Postgres has forgotten first.
func (s *Store) Commit(ctx context.Context, chunks []ledger.Chunk, locked func()) ([][]ledger.Verdict, error) {
	began := time.Now()
	first, last := chunks[0], chunks[len(chunks)-1]
	if first.Segment.Writer != last.Segment.Writer {
		return nil, fmt.Errorf("%w: writer %x has expired", ErrFenced, first.Segment.Writer)
	}
	var t *turn
	var decision ledger.Decision
	err := transact(ctx, s.commits, func(tx *session) (err error) {
		allowed, open := true, true
		if !first.Spooled {
			scanRow(tx.queue(lockWriter, first.Segment.Writer, first.Segment.Number), &allowed)
		}
		transactions := queueTransactionLocks(tx, transactionsOf(chunks))
		t, err = s.takeTurnAnd(ctx, tx, needsOf(chunks), func() {
			if first.Spooled {
				scanRow(tx.queue(lockOpenSegment, first.Segment.Writer, first.Segment.Number), &open)
			}
		})
		switch {
		case err != nil:
			return err
		case !allowed:
			return fmt.Errorf("%w: chunk %s is too old to commit", ErrFenced, first.Segment)
		case !open:
			return fmt.Errorf("%w: %s", ErrSealed, first.Segment)
		}
		locked()
		t.scratch.Transactions = transactions
		decision = ledger.Decide(t.scratch, chunks, t.now)
		for id := range decision.Enrolled {
			queueTransactionUpdate(tx, id, transactions[id])
		}
		queueChunks(tx, chunks, decision.Verdicts)
		return t.append(tx, decision.Entries)
	})
	if errors.Is(err, ErrUnknown) {
		s.log.Warn("settling a commit", "segment", last.Segment, "err", err)
		err = s.settle(ctx, last)
	}
	if err != nil {
		return nil, err
	}
	t.publish()
	s.metrics.commitSeconds.Observe(time.Since(began).Seconds())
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

func queueChunks(tx *session, chunks []ledger.Chunk, verdicts [][]ledger.Verdict) {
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
		tx.queue(extendSegment, writer, last.Segment.Number, last.Bytes, allLive)
		return
	}
	tx.queue(insertChunks, writer, numbers)
	tx.queue(insertSegments, writer, numbers, sizes, live)
}

// settle learns whether the transaction that held the chunk committed, and makes sure that it never will if
// it has not. A chunk's name is sent in one COMMIT at most, so the verdicts in memory are that transaction's.
func (s *Store) settle(ctx context.Context, chunk ledger.Chunk) error {
	for {
		committed, remembered, err := s.fence(ctx, chunk)
		switch {
		case err == nil && committed:
			return nil
		case err == nil && remembered && chunk.Spooled:
			return fmt.Errorf("%w: a commit to %s was lost", ErrSealed, chunk.Segment)
		case err == nil && remembered:
			return fmt.Errorf("%w: the commit of chunk %s was lost", ErrFenced, chunk.Segment)
		case err == nil, !pause.For(ctx, pollInterval):
			return fmt.Errorf("%w: chunk %s", ErrUnknown, chunk.Segment)
		}
	}
}

// fence needs no row for a spooled chunk: once its segment is sealed, the length tells.
func (s *Store) fence(ctx context.Context, chunk ledger.Chunk) (committed, remembered bool, err error) {
	if chunk.Spooled {
		sealed, err := s.Seal(ctx, chunk.Segment)
		return sealed.Bytes >= chunk.Bytes, sealed.State != Forgotten, err
	}
	err = transact(ctx, s.commits, func(tx *session) error {
		scanRow(tx.queue(settleChunk, chunk.Segment.Writer, chunk.Segment.Number), &committed, &remembered)
		return nil
	})
	return committed, remembered, err
}
