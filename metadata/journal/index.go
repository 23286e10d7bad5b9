package journal

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// selectSlices walks each partition's rows, with one index probe for each, and stops once it has the bytes that are wanted. So its
// cost follows the size of the answer, and not how far the reader is behind. The first row's bytes are not counted, because the
// offset may be at its very end. Rows that compaction has emptied do not count towards the limit on rows.
const selectSlices = `
WITH RECURSIVE walk (i, partition_id, end_offset, wanted, step, packed) AS (
    SELECT i, partition_id, from_offset, wanted, 0, NULL::bytea
    FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) WITH ORDINALITY AS w (partition_id, from_offset, wanted, i)
  UNION ALL
    SELECT w.i, w.partition_id, s.end_offset, w.wanted - CASE WHEN w.step > 0 THEN s.bytes ELSE 0 END,
           w.step + (s.bytes > 0)::int, s.packed
    FROM walk AS w,
         LATERAL (SELECT end_offset, bytes, packed FROM slices
                  WHERE partition_id = w.partition_id AND end_offset > w.end_offset ORDER BY end_offset LIMIT 1) AS s
    WHERE w.wanted > 0 AND w.step < $4
)
SELECT i - 1, packed FROM walk WHERE packed IS NOT NULL ORDER BY end_offset`

// selectRowsAtTime reads two rows, because the first may match only through a slice that lies before the offset.
const selectRowsAtTime = `
SELECT packed FROM slices WHERE partition_id = $1 AND end_offset > $2 AND max_timestamp >= $3
ORDER BY end_offset LIMIT 2`

const selectMaxTimestamp = `
SELECT coalesce(max(max_timestamp), -1) FROM slices WHERE partition_id = $1 AND end_offset > $2`

// maxRowsPerLookup bounds a lookup in a partition whose rows hold only a few bytes each.
const maxRowsPerLookup = 64

// The Index is the plain tables that say where older records are. It folds the journal into them, and looks records up in them.
type Index struct {
	pool  *pg.Pool
	views *Views
}

// NewIndex returns an Index that learns from the views which shards have a large backlog.
func NewIndex(pool *pg.Pool, views *Views) *Index { return &Index{pool: pool, views: views} }

// A Lookup asks for about Bytes of a partition, from Offset on. Log must be confirmed and must hold the offset.
type Lookup struct {
	Partition ledger.PartitionID
	Log       ledger.Log
	Offset    ledger.Offset
	Bytes     int64
	MaxSlices int // Unless it is 0, the run has at most so many slices with batches.
}

// Locate returns an unbroken run of slices for each lookup. A run begins with the slice that holds the lookup's offset, and never
// goes past its Log's head. Do not keep the result for long, because the compactor may move slices that have been folded.
func (ix *Index) Locate(ctx context.Context, lookups []Lookup) ([][]ledger.Slice, error) {
	if len(lookups) == 0 {
		return nil, nil
	}
	var partitions, offsets, sizes []int64
	room := make([]int, len(lookups))
	for i, l := range lookups {
		room[i] = cmp.Or(l.MaxSlices, math.MaxInt)
		partitions, offsets = append(partitions, int64(l.Partition)), append(offsets, int64(l.Offset))
		sizes = append(sizes, max(l.Bytes, 1))
	}
	runs := make([][]ledger.Slice, len(lookups))
	var i int
	var packed []byte
	var row []ledger.Slice
	db := ix.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectSlices, partitions, offsets, sizes, maxRowsPerLookup), []any{&i, &packed}, func() error {
		if room[i] == 0 {
			return nil
		}
		// A damaged row leaves a gap, which ends that partition's run and no other's.
		var err error
		if row, err = ledger.AppendUnpacked(row[:0], packed); err == nil {
			var wanted []ledger.Slice
			wanted, room[i] = wantedOf(row, lookups[i].Offset, room[i])
			runs[i] = append(runs[i], wanted...)
		}
		return nil
	})
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	for i, l := range lookups {
		if l.MaxSlices > 0 && l.Log.Folded(l.Offset) {
			l.Log.Recent = l.Log.Recent[:min(len(l.Log.Recent), room[i])]
		}
		runs[i] = l.Log.Join(runs[i], l.Offset)
	}
	return runs, nil
}

// wantedOf returns a row's slices that end after offset, as far as there is room, and the room that is left. A slice that compaction
// has emptied takes no room, or a reader could never get past many of them.
func wantedOf(row []ledger.Slice, offset ledger.Offset, room int) (_ []ledger.Slice, left int) {
	row = row[sort.Search(len(row), func(i int) bool { return row[i].End > offset }):]
	n := 0
	for ; n < len(row) && room > 0; n++ {
		if row[n].Reaches(offset) {
			room--
		}
	}
	return row[:n], room
}

// SliceAtTime returns the first slice of a confirmed log that ends after from and has a record stamped at or after timestamp.
func (ix *Index) SliceAtTime(
	ctx context.Context, partition ledger.PartitionID, log ledger.Log, from ledger.Offset, timestamp int64,
) (_ ledger.Slice, found bool, _ error) {
	var folded []ledger.Slice
	var packed []byte
	db := ix.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectRowsAtTime, partition, from, timestamp), []any{&packed}, func() error {
		row, err := ledger.UnpackSlices(packed)
		folded = append(folded, row...)
		return err
	})
	if err := db.Send(ctx); err != nil {
		return ledger.Slice{}, false, fmt.Errorf("partition %d: %w", partition, err)
	}
	for _, slice := range slices.Concat(folded, log.Recent) {
		if slice.MaxTimestamp >= timestamp && slice.End > from && slice.Start < log.Head {
			return slice, true, nil
		}
	}
	return ledger.Slice{}, false, nil
}

// MaxTimestamp returns the largest timestamp in a confirmed log, or -1. It may come from a record past the log's head.
func (ix *Index) MaxTimestamp(ctx context.Context, partition ledger.PartitionID, log ledger.Log) (int64, error) {
	var largest int64
	db := ix.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectMaxTimestamp, partition, log.Start), &largest)
	if err := db.Send(ctx); err != nil {
		return 0, fmt.Errorf("partition %d: %w", partition, err)
	}
	for _, slice := range log.RecentFrom(log.Start) {
		largest = max(largest, slice.MaxTimestamp)
	}
	return largest, nil
}
