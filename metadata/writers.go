package metadata

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	writerInterval = 10 * time.Second
	// writerExpiry is how long a silent process can still commit or settle its chunks.
	writerExpiry = 24 * time.Hour
)

const insertWriter = `INSERT INTO writers (id, ledger_version) VALUES ($1, $2)`

// A chunk's row may go once the floor has passed it, because the floor then refuses a late commit in its stead.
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

// A writer is the name under which this process numbers its chunks.
type writer struct {
	id             segment.WriterID
	issued         atomic.Int64
	settledThrough atomic.Int64
}

// Settled promises that no chunk up to this one will be committed or asked about again, so their rows can go.
func (s *Store) Settled(through segment.ID) {
	if w := s.writer.Load(); through.Writer == w.id {
		w.settledThrough.Store(through.Number)
	}
}

// Writer is the name under which this process now numbers its segments.
func (s *Store) Writer() segment.WriterID { return s.writer.Load().id }

// NextSegment returns a name that no process has used or will use.
func (s *Store) NextSegment() segment.ID {
	w := s.writer.Load()
	return segment.ID{Writer: w.id, Number: w.issued.Add(1)}
}

func (s *Store) registerWriter(ctx context.Context) error {
	w := &writer{id: segment.WriterID(rand.Int64())}
	err := transact(ctx, s.work, func(tx *session) error {
		tx.queue(insertWriter, w.id, ledger.Version)
		return nil
	})
	if err == nil {
		s.writer.Store(w)
	}
	return err
}

// expireRows forgets this writer's settled chunks, silent writers, deleted topics and spooled segments that nothing refers to.
// A process that finds itself expired goes on under a new name.
func (s *Store) expireRows(ctx context.Context) error {
	w := s.writer.Load()
	var alive bool
	err := transact(ctx, s.work, func(tx *session) error {
		scanRow(tx.queue(raiseFloor, w.id, w.settledThrough.Load()), &alive)
		tx.queue(deleteSilentWriters, writerExpiry)
		tx.queue(purgeDeletedTopics, deletedTopicExpiry)
		tx.queue(forgetUnusedSegments, unusedSegmentExpiry)
		return nil
	})
	if err != nil || alive {
		return err
	}
	return s.registerWriter(ctx)
}
