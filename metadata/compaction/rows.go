package compaction

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
)

const rowColumns = `partition_id, shard, tier, first_stamp, packed, arrivals`

const selectUnmergedRows = `
SELECT ` + rowColumns + `, committed_at, end_offset FROM slices
WHERE tier = 0 AND shard = ANY ($1) AND committed_at >= $2 AND (committed_at, partition_id, end_offset) > ($2, $3, $4)
ORDER BY committed_at, partition_id, end_offset LIMIT $5`

const selectRowsAfter = `
SELECT r.* FROM unnest($1::bigint[], $2::bigint[]) AS k (id, after),
     LATERAL (SELECT ` + rowColumns + ` FROM slices
              WHERE partition_id = k.id AND end_offset > k.after ORDER BY end_offset LIMIT $3) AS r`

const selectDirtyRowsBefore = `
SELECT r.* FROM unnest($1::bigint[], $2::bigint[]) AS k (id, before),
     LATERAL (SELECT ` + rowColumns + ` FROM slices
              WHERE partition_id = k.id AND end_offset <= k.before
                AND end_offset > coalesce((SELECT examined_to FROM cleanings WHERE partition_id = k.id), 0)
              ORDER BY end_offset DESC LIMIT $3) AS r`

const selectRowsIn = `
SELECT r.* FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number),
     LATERAL (SELECT ` + rowColumns + ` FROM slices WHERE tier > 0 AND writer = k.writer AND number = k.number OFFSET 0) AS r`

// unmergedPage is how many rows UnmergedRows reads at a time.
const unmergedPage = 4096

// UnmergedRows visits the shards' rows that are still as a fold wrote them, oldest first, until visit returns false.
func (s *Store) UnmergedRows(ctx context.Context, shards []ledger.Shard, visit func(ledger.Row) bool) error {
	var committedAt, end int64
	var last ledger.Row
	for {
		var page []ledger.Row
		var seen int
		var packed packedRow
		db := s.pool.Work.Pipeline()
		q := db.Queue(selectUnmergedRows, shards, committedAt, last.Partition.ID, end, unmergedPage)
		pg.EachRow(q, append(rowFields(&last, &packed), &committedAt, &end), func() error {
			page, seen = s.appendRow(page, last, packed), seen+1
			return nil
		})
		if err := db.Send(ctx); err != nil {
			return err
		}
		for _, row := range page {
			if !visit(row) {
				return nil
			}
		}
		if seen < unmergedPage {
			return nil
		}
	}
}

// RowsAfter returns, for each partition and offset, up to limit rows that end after that offset, in order.
func (s *Store) RowsAfter(ctx context.Context, from []journal.PartitionOffset, limit int) ([]ledger.Row, error) {
	partitions, offsets := journal.OffsetColumns(from)
	return s.readRows(ctx, s.pool.Work.Pipeline(), selectRowsAfter, partitions, offsets, limit)
}

// DirtyRowsBefore returns, for each partition and offset, up to limit of the last rows that end at or before that offset and that
// key compaction has not examined.
func (s *Store) DirtyRowsBefore(ctx context.Context, before []journal.PartitionOffset, limit int) ([]ledger.Row, error) {
	partitions, offsets := journal.OffsetColumns(before)
	return s.readRows(ctx, s.pool.Work.Pipeline(), selectDirtyRowsBefore, partitions, offsets, limit)
}

// RowsIn returns the rows that refer to the given merged segments.
func (s *Store) RowsIn(ctx context.Context, segments []segment.ID) ([]ledger.Row, error) {
	writers, numbers := pg.SegmentColumns(segments)
	return s.readRows(ctx, s.pool.Work.Pipeline(), selectRowsIn, writers, numbers)
}

func (s *Store) readRows(ctx context.Context, db *pg.Pipeline, sql string, args ...any) (rows []ledger.Row, err error) {
	s.collectRows(db.Queue(sql, args...), &rows)
	err = db.Send(ctx)
	return rows, err
}

func (s *Store) collectRows(q *pgx.QueuedQuery, rows *[]ledger.Row) {
	var row ledger.Row
	var packed packedRow
	pg.EachRow(q, rowFields(&row, &packed), func() error {
		*rows = s.appendRow(*rows, row, packed)
		return nil
	})
}

// A packedRow is the columns of a row that have to be unpacked.
type packedRow struct{ slices, arrivals []byte }

func rowFields(row *ledger.Row, packed *packedRow) []any {
	return []any{&row.Partition.ID, &row.Partition.Shard, &row.Tier, &row.FirstStamp, &packed.slices, &packed.arrivals}
}

// appendRow unpacks a row and appends it to rows. It logs a damaged row and leaves it out, so that other partitions are not held up.
// That leaves a gap in the partition's offsets, and the compactor does nothing across a gap.
func (s *Store) appendRow(rows []ledger.Row, row ledger.Row, packed packedRow) []ledger.Row {
	var err error
	row.Slices, err = ledger.UnpackSlices(packed.slices)
	if err == nil {
		row.Arrivals, err = ledger.UnpackArrivals(packed.arrivals)
	}
	if err != nil || len(row.Slices) == 0 {
		s.complain.Do(func() { s.pool.Log.Error("cannot read an index row", "partition", row.Partition.ID, "err", err) })
		return rows
	}
	return append(rows, row)
}
