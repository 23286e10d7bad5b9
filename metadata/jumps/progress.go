package jumps

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
)

// A Run is consecutive chunks of one writer.
type Run struct {
	Writer      segment.WriterID
	First, Last int64
}

// A BatchID names a batch by its chunk, and its place among that chunk's batches.
type BatchID struct {
	Chunk segment.ID
	Index int32
}

// A Step is the progress that one commit of a salvage makes. It is stored with the batches, so no batch is salvaged twice.
type Step struct {
	Jump    int64 // The newest jump.
	Commits int64 // How many commits that jump has had before this one.

	Done     []Run                     // The chunks that are now dealt with, apart from their batches that wait.
	Waiting  []BatchID                 // The batches that have begun to wait.
	Released []BatchID                 // The batches that waited in an earlier step, and no longer do.
	LeftOut  map[ledger.Identity]int64 // The records of transactions whose end is unknown.
}

const countCommit = `
WITH counted AS (
    UPDATE jumps SET commits = commits + 1 WHERE number = $1 AND commits = $2 AND number = (SELECT max(number) FROM jumps) RETURNING 1)
SELECT EXISTS (SELECT FROM counted)`

const insertRuns = `
INSERT INTO salvaged_chunks AS c (writer, first_number, last_number) SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[])
ON CONFLICT (writer, first_number) DO UPDATE SET last_number = greatest(c.last_number, excluded.last_number)`

const insertWaiting = `
INSERT INTO salvage_waiting (writer, number, batch) SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::integer[])
ON CONFLICT DO NOTHING`

const deleteWaiting = `
DELETE FROM salvage_waiting WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM salvage_waiting WHERE writer = k.writer AND number = k.number AND batch = k.batch)
    FROM unnest($1::bigint[], $2::bigint[], $3::integer[]) AS k (writer, number, batch)))`

const upsertAbort = `
INSERT INTO jump_aborts AS a (jump, producer_id, epoch, transaction_id, left_out) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (jump, producer_id, epoch) DO UPDATE
SET transaction_id = coalesce(a.transaction_id, excluded.transaction_id), left_out = a.left_out + excluded.left_out`

// QueueLock locks the step's jump until tx ends. Call check once tx is sent: it fails with ErrConflict if another salvage has
// committed since the caller read the jump, or if there is a newer jump.
func (s Step) QueueLock(tx *pg.Pipeline) (check func() error) {
	var alone bool
	pg.ScanRow(tx.Queue(countCommit, s.Jump, s.Commits), &alone)
	return func() error {
		if !alone {
			return fmt.Errorf("%w: another salvage is running", pg.ErrConflict)
		}
		return nil
	}
}

// Queue stores the step. It must follow QueueLock and its check.
func (s Step) Queue(tx *pg.Pipeline) {
	var writers, firsts, lasts []int64
	for _, r := range s.Done {
		writers, firsts, lasts = append(writers, int64(r.Writer)), append(firsts, r.First), append(lasts, r.Last)
	}
	tx.Queue(insertRuns, writers, firsts, lasts)
	tx.Queue(insertWaiting, batchColumns(s.Waiting)...)
	tx.Queue(deleteWaiting, batchColumns(s.Released)...)
	for id, records := range s.LeftOut {
		tx.Queue(upsertAbort, s.Jump, id.Producer, id.Epoch, []byte(nil), records)
	}
}

func batchColumns(ids []BatchID) []any {
	var writers, numbers []int64
	var indexes []int32
	for _, id := range ids {
		writers, numbers, indexes = append(writers, int64(id.Chunk.Writer)), append(numbers, id.Chunk.Number), append(indexes, id.Index)
	}
	return []any{writers, numbers, indexes}
}

// QueueAbort records that a jump has aborted an open transaction.
func QueueAbort(tx *pg.Pipeline, jump int64, id string, producer ledger.Identity) {
	tx.Queue(upsertAbort, jump, producer.Producer, producer.Epoch, []byte(id), 0)
}

const selectRuns = `SELECT first_number, last_number FROM salvaged_chunks WHERE writer = $1 ORDER BY first_number`

const selectWaiting = `SELECT number, batch FROM salvage_waiting WHERE writer = $1`

// Progress returns the chunks of a writer that salvages have dealt with, and those of their batches that still wait.
// The runs are sorted by their first chunk, and may overlap.
func (s *Store) Progress(ctx context.Context, writer segment.WriterID) (done []Run, waiting []BatchID, err error) {
	db := s.pool.Work.Pipeline()
	r, b := Run{Writer: writer}, BatchID{Chunk: segment.ID{Writer: writer}}
	pg.EachRow(db.Queue(selectRuns, writer), []any{&r.First, &r.Last}, func() error {
		done = append(done, r)
		return nil
	})
	pg.EachRow(db.Queue(selectWaiting, writer), []any{&b.Chunk.Number, &b.Index}, func() error {
		waiting = append(waiting, b)
		return nil
	})
	err = db.Send(ctx)
	return done, waiting, err
}

// An Abort is a transaction whose end was unknown at a jump.
type Abort struct {
	ledger.Identity
	ID      string // Empty unless the database had the transaction as open.
	LeftOut int64
}

const selectAborts = `SELECT producer_id, epoch, transaction_id, left_out FROM jump_aborts WHERE jump >= $1`

// Aborts returns the transactions whose end was unknown at a jump, or at a later one.
func (s *Store) Aborts(ctx context.Context, from int64) (all []Abort, err error) {
	var a Abort
	var id []byte
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectAborts, from), []any{&a.Producer, &a.Epoch, &id, &a.LeftOut}, func() error {
		a.ID = string(id)
		all = append(all, a)
		return nil
	})
	err = db.Send(ctx)
	return all, err
}
