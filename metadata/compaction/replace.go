package compaction

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/segments"
)

// addToLogs is an insert because an insert locks the rows in the order of the arrays. Each log normally has a row already. If one
// has none, its index rows are gone too, so the replacement fails and the new row is rolled back.
const addToLogs = `
INSERT INTO logs (shard, partition_id, bytes, head, deleted)
SELECT *, 0, true FROM unnest($1::smallint[], $2::bigint[], $3::bigint[])
ON CONFLICT (shard, partition_id) DO UPDATE SET bytes = logs.bytes + excluded.bytes`

const deleteRows = `
WITH gone AS (
    DELETE FROM slices AS s
    USING unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::smallint[])
          AS k (partition_id, start_offset, end_offset, writer, number, tier)
    WHERE s.partition_id = k.partition_id AND s.end_offset = k.end_offset
      AND (s.start_offset, s.writer, s.number, s.tier) IS NOT DISTINCT FROM (k.start_offset, k.writer, k.number, k.tier)
    RETURNING 1
)
SELECT count(*) FROM gone`

const deleteAbortedAt = `
DELETE FROM aborted AS a USING unnest($1::bigint[], $2::bigint[]) AS k (partition_id, marker_offset)
WHERE a.partition_id = k.partition_id AND a.marker_offset = k.marker_offset`

const lockSegments = `
SELECT FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number),
            LATERAL (SELECT FROM segments WHERE writer = k.writer AND number = k.number FOR NO KEY UPDATE) AS s`

// subtractLiveBytes sets no time for a rewrite of a segment whose rows wait to be merged, because merges will empty it.
const subtractLiveBytes = `
UPDATE segments AS s
SET live_bytes = live_bytes - k.bytes,
    rewrite_at = CASE WHEN k.settled AND live_bytes > k.bytes THEN least(rewrite_at,
        now() + CASE WHEN (live_bytes - k.bytes) * 2 < s.bytes THEN $5::interval ELSE $6::interval END) END
FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::boolean[]) AS k (writer, number, bytes, settled)
WHERE s.writer = k.writer AND s.number = k.number`

// A compactor of storage version 1 would never rewrite a gateway's segment, however much of it had expired.
const selectMayLeave = `SELECT version >= 2 FROM version_gate WHERE one`

// A salvage knows a writer whose row has expired by its row in deleted_segments. A writer whose segments all stay would never get one.
const rememberWriters = `
INSERT INTO deleted_segments (writer, number) SELECT DISTINCT writer, 0 FROM unnest($1::bigint[]) AS writer ORDER BY writer
ON CONFLICT DO NOTHING`

const insertMergedSegment = `INSERT INTO segments (writer, number, bytes, live_bytes, merged) VALUES ($1, $2, $3, $4, true)`

// A Replacement takes rows out of the index, and puts in new rows that hold whatever is kept of their records.
type Replacement struct {
	Old, New []ledger.Row
	// Segment holds the bytes of the new rows, and must already be in the bucket. It is zero if the new rows have no bytes,
	// or leave them in place. A gateway's segment must be left in place whole, by one replacement.
	Segment      segment.ID
	SegmentBytes int64
	// Markers are the transaction markers that the new rows leave out. Their aborted transactions are forgotten.
	Markers []journal.PartitionOffset
	// Unchanged are the topics whose configs the replacement was decided from.
	Unchanged []*journal.Topic
	// A segment that was merged or left in place, and loses bytes, is due to be rewritten after RewriteMostlyDead if more than half
	// of it is now dead, or else after RewritePartlyDead.
	RewriteMostlyDead, RewritePartlyDead time.Duration
}

// MayLeaveInPlace reports whether every process of the cluster knows of slices that are left in place.
func (s *Store) MayLeaveInPlace(ctx context.Context) (may bool, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectMayLeave), &may)
	err = db.Send(ctx)
	return may, err
}

// Replace does all of a replacement or none of it, and locks no shard. It fails with ErrConflict if an old row is gone or a topic
// has changed, and with ErrTooLate if the new segment may already have been taken for an orphan.
func (s *Store) Replace(ctx context.Context, r Replacement) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		allowed := true
		if r.SegmentBytes > 0 {
			segments.QueueWriterLock(tx, r.Segment, &allowed)
		}
		checkTopics := journal.QueueTopicLocks(tx, r.Unchanged)
		tx.Queue(pg.PlanAfresh)
		queueLogBytes(tx, r)
		var deleted int
		pg.ScanRow(tx.Queue(deleteRows, journal.RowKeys(r.Old)...), &deleted)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		switch {
		case !allowed:
			return fmt.Errorf("%w: segment %s is too old to commit", pg.ErrTooLate, r.Segment)
		case deleted != len(r.Old):
			return fmt.Errorf("%w: another compactor has replaced %d of the rows", pg.ErrConflict, len(r.Old)-deleted)
		}
		journal.QueueRows(tx, r.New)
		partitions, markers := journal.OffsetColumns(r.Markers)
		tx.Queue(deleteAbortedAt, partitions, markers)
		queueLiveBytes(tx, r)
		queueWritersInPlace(tx, r.New)
		return checkTopics()
	})
}

func queueLogBytes(tx *pg.Pipeline, r Replacement) {
	change := map[ledger.Partition]int64{}
	for _, row := range r.Old {
		change[row.Partition] -= row.Bytes()
	}
	for _, row := range r.New {
		change[row.Partition] += row.Bytes()
	}
	var shards []int16
	var ids, bytes []int64
	for _, p := range slices.SortedFunc(maps.Keys(change), func(a, b ledger.Partition) int { return cmp.Compare(a.ID, b.ID) }) {
		shards, ids, bytes = append(shards, int16(p.Shard)), append(ids, int64(p.ID)), append(bytes, change[p])
	}
	tx.Queue(addToLogs, shards, ids, bytes)
}

func queueLiveBytes(tx *pg.Pipeline, r Replacement) {
	before, after := bytesBySegment(r.Old), bytesBySegment(r.New)
	isSettled := map[segment.ID]bool{}
	for _, row := range r.Old {
		isSettled[row.Segment()] = true
	}
	var ids []segment.ID
	var lost []int64
	var settled []bool
	for _, id := range slices.SortedFunc(maps.Keys(before), segment.ID.Compare) {
		if before[id] != after[id] {
			ids, lost, settled = append(ids, id), append(lost, before[id]-after[id]), append(settled, isSettled[id])
		}
	}
	writers, numbers := pg.SegmentColumns(ids)
	tx.Queue(lockSegments, writers, numbers)
	tx.Queue(subtractLiveBytes, writers, numbers, lost, settled, r.RewriteMostlyDead, r.RewritePartlyDead)
	if r.SegmentBytes > 0 {
		tx.Queue(insertMergedSegment, r.Segment.Writer, r.Segment.Number, r.SegmentBytes, after[r.Segment])
	}
}

func queueWritersInPlace(tx *pg.Pipeline, rows []ledger.Row) {
	var writers []int64
	for _, row := range rows {
		if row.InPlace() {
			writers = append(writers, int64(row.Segment().Writer))
		}
	}
	if len(writers) > 0 {
		tx.Queue(rememberWriters, writers)
	}
}

func bytesBySegment(rows []ledger.Row) map[segment.ID]int64 {
	bytes := map[segment.ID]int64{}
	for _, row := range rows {
		for _, s := range row.Slices {
			if s.InSegment() {
				bytes[s.Segment] += s.Length
			}
		}
	}
	return bytes
}
