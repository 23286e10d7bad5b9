package segments

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
)

// writerExpiry is how long a process that has gone silent can still commit its chunks, or settle whether they were committed.
const writerExpiry = 24 * time.Hour

// StorageVersion stands for all the formats that this release can read. A release that adds a format raises it, and writes that
// format only once the cluster's version gate has reached it. Version 2 brought the archive.
const StorageVersion = 2

// A trigger refuses a writer whose version is below the gate's.
const insertWriter = `INSERT INTO writers (id, ledger_version) VALUES ($1, $2)`

// A writer cannot commit a chunk whose number is at or below its floor. So once the floor has reached a chunk, the chunk's row is no
// longer needed to refuse a late commit, and can go.
const raiseFloor = `
WITH raised AS (UPDATE writers SET floor = greatest(floor, $2), seen_at = now() WHERE id = $1 RETURNING id),
     forgotten AS (DELETE FROM chunks WHERE writer = (SELECT id FROM raised) AND number <= $2)
SELECT EXISTS (SELECT FROM raised)`

const deleteSilentWriters = `
WITH silent AS (
    DELETE FROM writers
    WHERE id = ANY (ARRAY(SELECT id FROM writers WHERE seen_at < now() - $1::interval FOR UPDATE SKIP LOCKED))
    RETURNING id
)
DELETE FROM chunks WHERE writer = ANY (ARRAY(SELECT id FROM silent))`

// A writer is the random id under which this process numbers its segments.
type writer struct {
	id          segment.WriterID
	issued      atomic.Int64
	doneThrough atomic.Int64
}

// DoneThrough is the caller's promise that it will not commit or settle any chunk up to and including this one. Their rows can then
// be deleted.
func (s *Store) DoneThrough(through segment.ID) {
	if w := s.writer.Load(); through.Writer == w.id {
		w.doneThrough.Store(through.Number)
	}
}

// Writer returns the id under which this process now numbers its segments.
func (s *Store) Writer() segment.WriterID { return s.writer.Load().id }

// NextSegment returns a segment id that no process has used, and that no other call will return.
func (s *Store) NextSegment() segment.ID {
	w := s.writer.Load()
	return segment.ID{Writer: w.id, Number: w.issued.Add(1)}
}

// RegisterWriter gives this process a new writer id, under which it numbers its segments from then on.
func (s *Store) RegisterWriter(ctx context.Context) error {
	id, err := s.NewWriter(ctx)
	if err == nil {
		s.writer.Store(&writer{id: id})
	}
	return err
}

// NewWriter returns a new writer id, which the caller can commit under for a day. This process keeps its own.
func (s *Store) NewWriter(ctx context.Context) (segment.WriterID, error) {
	id := segment.WriterID(rand.Int64())
	return id, s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(insertWriter, id, StorageVersion)
		tx.Draft().Add(replayWriter, id, StorageVersion)
		tx.QueueStamp()
		return nil
	})
}

// ReplaceWriter is RegisterWriter for a process that has outlived a recovery of the database.
func (s *Store) ReplaceWriter(ctx context.Context) error {
	s.replaced.Store(s.Writer(), true)
	return s.RegisterWriter(ctx)
}

// Replaced reports whether this process had the writer id before a recovery. The recovery may have committed that writer's chunks
// at offsets of its own choosing, so the process must neither commit them nor say what became of them.
func (s *Store) Replaced(id segment.WriterID) bool {
	_, replaced := s.replaced.Load(id)
	return replaced
}

// QueueWriterExpiry queues the statements that keep this process's writer alive, and that delete the rows of the chunks
// that it is done with and of writers that have gone silent. Once tx is sent, alive is false if this process's writer
// had expired already. The process must then call RegisterWriter.
func (s *Store) QueueWriterExpiry(tx *pg.Pipeline, alive *bool) {
	w := s.writer.Load()
	pg.ScanRow(tx.Queue(raiseFloor, w.id, w.doneThrough.Load()), alive)
	tx.Queue(deleteSilentWriters, writerExpiry)
}

// The lock keeps the writer's floor from rising, and its row from expiring, until the transaction has ended.
const lockWriter = `SELECT coalesce((SELECT floor < $2 FROM writers WHERE id = $1 FOR SHARE), false)`

const presumeWriter = `SELECT presume((` + lockWriter + `))`

// PresumeWriter is QueueWriterLock for a presumed transaction, which presumes that the segment may still be committed.
func PresumeWriter(tx *pg.Pipeline, id segment.ID) { tx.Queue(presumeWriter, id.Writer, id.Number) }

// QueueWriterLock locks the row of a segment's writer until tx ends. Once tx is sent, allowed says whether the segment
// may still be committed, which it may if its writer has not expired and its number is above the writer's floor.
func QueueWriterLock(tx *pg.Pipeline, id segment.ID, allowed *bool) {
	pg.ScanRow(tx.Queue(lockWriter, id.Writer, id.Number), allowed)
}
