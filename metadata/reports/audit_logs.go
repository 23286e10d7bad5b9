package reports

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
)

const selectMark = `SELECT mark FROM folds WHERE shard = $1`

const selectEntriesFromMark = `
SELECT seq, entry FROM journal WHERE shard = $1 AND seq >= (SELECT mark FROM folds WHERE shard = $1) ORDER BY seq`

const selectHeads = `SELECT partition_id, head FROM logs WHERE shard = $1 AND NOT deleted`

const selectPartitionsOfShard = `
SELECT p.id FROM topics, unnest(partition_ids, shards) AS p (id, shard) WHERE p.shard = $1`

const selectStretches = `
SELECT k.id, greatest(k.after, l.start_offset), l.head, r.starts, r.ends, r.packed
FROM unnest($2::bigint[], $3::bigint[]) AS k (id, after),
     LATERAL (SELECT * FROM logs WHERE shard = $1 AND partition_id = k.id AND NOT deleted LIMIT 1) AS l,
     LATERAL (SELECT array_agg(start_offset ORDER BY end_offset) AS starts, array_agg(end_offset ORDER BY end_offset) AS ends,
                     array_agg(packed ORDER BY end_offset) AS packed
              FROM (SELECT * FROM slices WHERE partition_id = k.id AND end_offset > greatest(k.after, l.start_offset)
                    ORDER BY end_offset LIMIT $4) AS s) AS r`

// A Journal is a shard's unfolded entries, with the partitions, heads and segments that they depend on, all read at one moment.
type Journal struct {
	Partitions []ledger.PartitionID                 // The partitions that the live and the kept topics have on this shard.
	Heads      map[ledger.PartitionID]ledger.Offset // Each partition's head as of the last fold.
	Entries    []*ledger.Entry
	Faults     []error // One for each entry that cannot be read, and one for each run of entries that is missing.
	Segments   map[segment.ID]SegmentRow
}

// Journal reads the entries that a shard has not folded yet.
func (s *Store) Journal(ctx context.Context, shard ledger.Shard) (j Journal, err error) {
	j.Heads = map[ledger.PartitionID]ledger.Offset{}
	err = s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) (err error) {
		var id ledger.PartitionID
		var head ledger.Offset
		pg.EachRow(tx.Queue(selectPartitionsOfShard, shard), []any{&id}, func() error {
			j.Partitions = append(j.Partitions, id)
			return nil
		})
		pg.EachRow(tx.Queue(selectHeads, shard), []any{&id, &head}, func() error {
			j.Heads[id] = head
			return nil
		})
		if j.Entries, j.Faults, err = readUnfolded(ctx, tx, shard); err != nil {
			return err
		}
		var ids []segment.ID
		for _, e := range j.Entries {
			for _, a := range e.Appends {
				ids = append(ids, a.Slice.Segment)
			}
		}
		j.Segments, err = readSegmentRows(ctx, tx, ids)
		return err
	})
	return j, err
}

func readUnfolded(ctx context.Context, tx *pg.Pipeline, shard ledger.Shard) (entries []*ledger.Entry, faults []error, err error) {
	var mark, seq ledger.Seq
	var packed []byte
	next := ledger.Seq(0)
	pg.ScanRow(tx.Queue(selectMark, shard), &mark)
	pg.EachRow(tx.Queue(selectEntriesFromMark, shard), []any{&seq, &packed}, func() error {
		next = max(next, mark)
		if seq != next {
			faults = append(faults, fmt.Errorf("entries %d to %d are missing", next, seq-1))
		}
		next = seq + 1
		if seq == mark {
			return nil
		}
		if e, err := ledger.UnpackEntry(packed); err != nil {
			faults = append(faults, fmt.Errorf("entry %d: %w", seq, err))
		} else {
			entries = append(entries, e)
		}
		return nil
	})
	err = tx.Send(ctx)
	if next == 0 {
		faults = append(faults, fmt.Errorf("entry %d and any after it are missing", mark))
	}
	return entries, faults, err
}

// A Stretch is some rows of a partition, and its folded head at the same moment.
type Stretch struct {
	Partition ledger.PartitionID
	From      ledger.Offset // The offset that was asked for, or the partition's start if that is later.
	Head      ledger.Offset
	Rows      []StoredRow // The first few rows that end after From.
}

// A StoredRow is an index row as it is stored, whether or not it is damaged.
type StoredRow struct {
	Start, End ledger.Offset
	Slices     []ledger.Slice
	Fault      error // Why the row's slices cannot be unpacked, if they cannot.
}

// Stretches returns up to limit index rows after each of some offsets in a shard's partitions, and the rows of the segments that
// those refer to, all read at one moment. It leaves out deleted partitions.
func (s *Store) Stretches(
	ctx context.Context, shard ledger.Shard, from []journal.PartitionOffset, limit int,
) (stretches []Stretch, segments map[segment.ID]SegmentRow, err error) {
	partitions, offsets := journal.OffsetColumns(from)
	err = s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) (err error) {
		var ids []segment.ID
		var st Stretch
		var starts, ends []int64
		var packed [][]byte
		q := tx.Queue(selectStretches, shard, partitions, offsets, limit)
		pg.EachRow(q, []any{&st.Partition, &st.From, &st.Head, &starts, &ends, &packed}, func() error {
			st.Rows = nil
			for i := range packed {
				row := StoredRow{Start: ledger.Offset(starts[i]), End: ledger.Offset(ends[i])}
				if row.Slices, row.Fault = ledger.UnpackSlices(packed[i]); row.Fault != nil {
					row.Slices = nil
				}
				for _, slice := range row.Slices {
					ids = append(ids, slice.Segment)
				}
				st.Rows = append(st.Rows, row)
			}
			stretches = append(stretches, st)
			return nil
		})
		if err := tx.Send(ctx); err != nil {
			return err
		}
		segments, err = readSegmentRows(ctx, tx, ids)
		return err
	})
	return stretches, segments, err
}

const selectMirroredPartitions = `SELECT unnest(partition_ids) FROM topics WHERE mirror_state IN ('following', 'stopped')`

// MirroredPartitions returns the partitions of the topics that follow a source, or have stopped doing so and are not promoted.
func (s *Store) MirroredPartitions(ctx context.Context) (map[ledger.PartitionID]bool, error) {
	mirrored := map[ledger.PartitionID]bool{}
	var id ledger.PartitionID
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectMirroredPartitions), []any{&id}, func() error {
		mirrored[id] = true
		return nil
	})
	return mirrored, db.Send(ctx)
}
