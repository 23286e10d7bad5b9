package compaction

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectStandings = `
SELECT l.partition_id, l.start_offset, l.bytes, l.deleted,
       coalesce(r.start_offset, l.head), coalesce(r.end_offset, l.head), coalesce(r.first_stamp, 0), coalesce(r.tier, 0)
FROM logs AS l LEFT JOIN LATERAL (SELECT * FROM slices WHERE partition_id = l.partition_id ORDER BY end_offset LIMIT 1) AS r ON true
WHERE l.shard = $1 AND (l.deleted OR l.bytes > 0)`

const selectFronts = `SELECT partition_id, start_offset, bytes, deleted FROM logs WHERE shard = $1 AND partition_id = ANY ($2)`

const deleteEmptiedLogs = `
WITH gone AS (
    DELETE FROM logs AS l WHERE shard = $1 AND partition_id = ANY ($2) AND deleted
        AND NOT EXISTS (SELECT FROM slices WHERE partition_id = l.partition_id OFFSET 0)
    RETURNING partition_id
), its_producers AS (
    DELETE FROM producers WHERE shard = $1 AND partition_id = ANY (ARRAY(SELECT * FROM gone))
)
DELETE FROM cleanings WHERE partition_id = ANY (ARRAY(SELECT * FROM gone))`

const lockFoldMark = `SELECT FROM folds WHERE shard = $1 FOR NO KEY UPDATE`

// A Standing is a partition's start, size and first row, as of its shard's last fold.
type Standing struct {
	Partition ledger.Partition
	Start     ledger.Offset
	Bytes     int64 // The size of its rows, including those before its start.
	Deleted   bool

	// These describe the partition's first row.
	FirstStart, FirstEnd ledger.Offset
	FirstStamp           int64
	FirstTier            int16
}

// Survey returns those of a shard's partitions that have bytes or were deleted, and Postgres's time in milliseconds.
func (s *Store) Survey(ctx context.Context, shard ledger.Shard) (all []Standing, now int64, err error) {
	st := Standing{Partition: ledger.Partition{Shard: shard}}
	dest := []any{&st.Partition.ID, &st.Start, &st.Bytes, &st.Deleted, &st.FirstStart, &st.FirstEnd, &st.FirstStamp, &st.FirstTier}
	db := s.pool.Work.Pipeline()
	pg.QueueClock(db, &now)
	pg.EachRow(db.Queue(selectStandings, shard), dest, func() error {
		all = append(all, st)
		return nil
	})
	err = db.Send(ctx)
	return all, now, err
}

// A Front is a partition's first rows, with its start and size at the same moment.
type Front struct {
	Partition ledger.Partition
	Start     ledger.Offset
	Bytes     int64
	Deleted   bool
	Rows      []ledger.Row
}

// Fronts returns the first rows of each of some partitions of a shard, up to limit for each.
func (s *Store) Fronts(ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, limit int) (fronts []Front, err error) {
	var rows []ledger.Row
	err = s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		f := Front{Partition: ledger.Partition{Shard: shard}}
		pg.EachRow(tx.Queue(selectFronts, shard, ids), []any{&f.Partition.ID, &f.Start, &f.Bytes, &f.Deleted}, func() error {
			fronts = append(fronts, f)
			return nil
		})
		s.collectRows(tx.Queue(selectRowsAfter, ids, make([]int64, len(ids)), limit), &rows)
		return nil
	})
	of := map[ledger.PartitionID][]ledger.Row{}
	for _, row := range rows {
		of[row.Partition.ID] = append(of[row.Partition.ID], row)
	}
	for i := range fronts {
		fronts[i].Rows = of[fronts[i].Partition.ID]
	}
	return fronts, err
}

// ForgetPartitions removes the last traces of those of a shard's deleted partitions that have no rows left.
func (s *Store) ForgetPartitions(ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		// Keep folds out meanwhile. One that expires these partitions' producers would lock their rows in another order.
		tx.Queue(lockFoldMark, shard)
		tx.Queue(deleteEmptiedLogs, shard, ids)
		return nil
	})
}
