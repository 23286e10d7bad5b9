package compaction

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
)

// markDeadSegments records when each segment was first seen to be dead. No slice is ever added to a segment that is not open, so a
// dead segment stays dead, and the mark never has to be taken back.
const markDeadSegments = `
UPDATE segments SET dead_since = now() WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM segments WHERE dead AND dead_since IS NULL LIMIT 50000 FOR NO KEY UPDATE SKIP LOCKED))`

const selectDeadSegments = `
SELECT writer, number FROM segments WHERE dead AND dead_since < now() - $1::interval ORDER BY dead_since LIMIT $2`

// deleteSegments tests live_bytes because "AND dead" would let the planner walk all of the index segments_dead for each segment.
const deleteSegments = `
DELETE FROM segments WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM segments WHERE writer = k.writer AND number = k.number AND live_bytes < 1 FOR UPDATE SKIP LOCKED)
    FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number)))`

// takeRewrites moves each segment's rewrite time forward, which keeps other compactors from taking it. If the rewrite fails, any
// compactor tries again at the new time.
const takeRewrites = `
UPDATE segments SET rewrite_at = now() + $1::interval WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM segments WHERE rewrite_at <= now() ORDER BY rewrite_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))
RETURNING writer, number`

// rewriteOverlong passes over a segment that waits to be merged, since merges will empty it, or else the next sweep finds it again.
const rewriteOverlong = `
UPDATE segments SET rewrite_at = now() WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM segments
            WHERE writer = k.writer AND number = k.number AND bytes < k.size AND rewrite_at IS NULL
              AND EXISTS (SELECT FROM slices WHERE tier > 0 AND writer = k.writer AND number = k.number OFFSET 0)
            FOR NO KEY UPDATE SKIP LOCKED)
    FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) AS k (writer, number, size)))`

const startSweep = `UPDATE cluster SET swept_at = now() WHERE one AND swept_at < now() - $1::interval RETURNING true`

const selectUnknownSegments = `
SELECT writer, number FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number)
WHERE NOT EXISTS (SELECT FROM segments WHERE writer = k.writer AND number = k.number OFFSET 0)`

const selectLiveSegments = `
SELECT writer, number FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number)
WHERE (SELECT live_bytes > 0 FROM segments WHERE writer = k.writer AND number = k.number)`

const selectDeadBytes = `
SELECT coalesce(sum((SELECT bytes - live_bytes FROM segments WHERE writer = k.writer AND number = k.number)), 0)::bigint
FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number)`

// fenceWriter raises a writer's floor, at or below which it can commit nothing. It waits for a commit of the writer's that is in
// flight. A writer that has no row needs no fence, since it cannot commit at all.
const fenceWriter = `UPDATE writers SET floor = greatest(floor, $2) WHERE id = $1`

// DeadSegments returns up to limit segments that no slice has referred to for the grace period.
func (s *Store) DeadSegments(ctx context.Context, grace time.Duration, limit int) (ids []segment.ID, err error) {
	err = s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(markDeadSegments)
		collectSegments(tx, &ids, selectDeadSegments, grace, limit)
		return nil
	})
	return ids, err
}

// ForgetSegments removes the rows of dead segments whose objects are gone.
func (s *Store) ForgetSegments(ctx context.Context, ids []segment.ID) error {
	writers, numbers := pg.SegmentColumns(ids)
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteSegments, writers, numbers)
		return nil
	})
}

// TakeRewrites returns up to limit segments that are due to be rewritten without their dead bytes. No other caller gets the
// same ones until the term has passed.
func (s *Store) TakeRewrites(ctx context.Context, term time.Duration, limit int) (ids []segment.ID, err error) {
	err = s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		collectSegments(tx, &ids, takeRewrites, term, limit)
		return nil
	})
	return ids, err
}

// RewriteOverlong makes each segment due to be rewritten that was left in place, and whose object's size is above its committed length.
// The rest of such an object is an append that never committed. A paused writer can make one at any time.
func (s *Store) RewriteOverlong(ctx context.Context, ids []segment.ID, sizes []int64) error {
	writers, numbers := pg.SegmentColumns(ids)
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(rewriteOverlong, writers, numbers, sizes)
		return nil
	})
}

// StartSweep reports whether a search for orphans is due, and if so records that the caller has begun it.
// One is due if no process has begun one within the period.
func (s *Store) StartSweep(ctx context.Context, period time.Duration) (due bool, err error) {
	err = s.pool.Work.UpdateOne(ctx, new(bool), startSweep, period)
	if errors.Is(err, pg.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// LiveSegments returns those of the segments that a slice refers to.
func (s *Store) LiveSegments(ctx context.Context, ids []segment.ID) ([]segment.ID, error) {
	return s.segmentsAmong(ctx, selectLiveSegments, ids)
}

// DeadBytesBeside returns how many bytes no slice refers to in the segments that hold the rows.
func (s *Store) DeadBytesBeside(ctx context.Context, rows []ledger.Row) (dead int64, err error) {
	writers, numbers := pg.SegmentColumns(slices.Collect(maps.Keys(bytesBySegment(rows))))
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectDeadBytes, writers, numbers), &dead)
	err = db.Send(ctx)
	return dead, err
}

func (s *Store) segmentsAmong(ctx context.Context, sql string, ids []segment.ID) (found []segment.ID, err error) {
	writers, numbers := pg.SegmentColumns(ids)
	db := s.pool.Work.Pipeline()
	collectSegments(db, &found, sql, writers, numbers)
	err = db.Send(ctx)
	return found, err
}

// FenceOrphans returns those of the segments that have no row, after making sure that they can never be committed. An object's age
// does not prove that, because a writer can be paused for any length of time between its PUT and its commit.
func (s *Store) FenceOrphans(ctx context.Context, ids []segment.ID) ([]segment.ID, error) {
	suspects, err := s.segmentsAmong(ctx, selectUnknownSegments, ids)
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	floors := map[segment.WriterID]int64{}
	for _, id := range suspects {
		floors[id.Writer] = max(floors[id.Writer], id.Number)
	}
	err = s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		for _, writer := range slices.Sorted(maps.Keys(floors)) {
			tx.Queue(fenceWriter, writer, floors[writer])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.segmentsAmong(ctx, selectUnknownSegments, suspects)
}

func collectSegments(db *pg.Pipeline, ids *[]segment.ID, sql string, args ...any) {
	var id segment.ID
	pg.EachRow(db.Queue(sql, args...), []any{&id.Writer, &id.Number}, func() error {
		*ids = append(*ids, id)
		return nil
	})
}
