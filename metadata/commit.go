package metadata

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// The lock keeps the floor from rising, and the row from expiring, until the commit has ended.
const lockWriter = `SELECT coalesce((SELECT floor < $2 FROM writers WHERE id = $1 FOR SHARE), false)`

const insertChunks = `INSERT INTO chunks (writer, number, committed) SELECT $1, unnest($2::bigint[]), true`

const insertSegments = `
INSERT INTO segments (writer, number, bytes, live_bytes)
SELECT $1, * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[])`

// A SELECT could miss a commit that is still in flight; this insert waits for it, or makes it fail.
// The update changes nothing, but it is a write, so its COMMIT proves that the standby has what it found.
const settleChunk = `
INSERT INTO chunks (writer, number, committed) VALUES ($1, $2, false)
ON CONFLICT (writer, number) DO UPDATE SET committed = chunks.committed
RETURNING committed, EXISTS (SELECT FROM writers WHERE id = $1)`

// Commit orders durable chunks after everything committed before, in one transaction, and returns a
// verdict for each batch. The chunks come from NextSegment, in rising order; calls must not overlap.
//
// locked is called once the shards are locked, as the last chance to withdraw a batch.
// After ErrUnavailable it was not called, and the same chunks may be tried again.
// After ErrFenced they are not committed and never will be. Commit settles an unknown outcome itself,
// however long that takes; it returns ErrUnknown only if ctx ends or the writer expires first.
func (s *Store) Commit(ctx context.Context, chunks []ledger.Chunk, locked func()) ([][]ledger.Verdict, error) {
	began := time.Now()
	first, last := chunks[0].Segment, chunks[len(chunks)-1].Segment
	if first.Writer != last.Writer {
		return nil, fmt.Errorf("%w: writer %x has expired", ErrFenced, first.Writer)
	}
	var t *turn
	var decision ledger.Decision
	err := transact(ctx, s.commits, func(tx *session) (err error) {
		var allowed bool
		scanRow(tx.queue(lockWriter, first.Writer, first.Number), &allowed)
		transactions := queueTransactionLocks(tx, transactionsOf(chunks))
		if t, err = s.takeTurn(ctx, tx, needsOf(chunks)); err != nil {
			return err
		}
		if !allowed {
			return fmt.Errorf("%w: chunk %s is too old to commit", ErrFenced, first)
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
		s.log.Warn("settling a commit", "chunk", first, "err", err)
		err = s.settle(ctx, chunks[0])
	}
	if !errors.Is(err, ErrUnavailable) {
		s.writer.Load().settled(last)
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
	for i, chunk := range chunks {
		numbers[i], sizes[i] = chunk.Segment.Number, chunk.Bytes
		for j, v := range verdicts[i] {
			if v.Outcome == ledger.Stored {
				live[i] += chunk.Batches[j].Length
			}
		}
	}
	writer := chunks[0].Segment.Writer
	tx.queue(insertChunks, writer, numbers)
	tx.queue(insertSegments, writer, numbers, sizes, live)
}

// settle learns whether the transaction that held the chunk committed, and makes sure that it never will if
// it has not. A chunk's name is sent in one COMMIT at most, so the verdicts in memory are that transaction's.
func (s *Store) settle(ctx context.Context, chunk ledger.Chunk) error {
	for {
		var committed, remembered bool
		err := transact(ctx, s.commits, func(tx *session) error {
			scanRow(tx.queue(settleChunk, chunk.Segment.Writer, chunk.Segment.Number), &committed, &remembered)
			return nil
		})
		switch {
		case err == nil && committed:
			return nil
		case err == nil && remembered:
			return fmt.Errorf("%w: the commit of chunk %s was lost", ErrFenced, chunk.Segment)
		case err == nil, !sleep(ctx, pollInterval):
			return fmt.Errorf("%w: chunk %s", ErrUnknown, chunk.Segment)
		}
	}
}
