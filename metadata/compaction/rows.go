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

// isUnmerged bounds committed_at so that a plan shows a range of the index slices_unmerged.
const isUnmerged = `tier = 0 AND shard = ANY ($1) AND committed_at >= 0`

const selectUnmergedRows = `
SELECT ` + rowColumns + ` FROM slices WHERE ` + isUnmerged + ` ORDER BY committed_at, partition_id, end_offset`

// The unmerged rows are read through a cursor. Their index has only the time of the commit, which all rows of one fold may share,
// so each page of a query would sort those rows again.
const (
	declareUnmergedRows = `DECLARE unmerged_rows NO SCROLL CURSOR FOR ` + selectUnmergedRows
	fetchUnmergedRows   = `FETCH 4096 FROM unmerged_rows`
)

// selectBacklog estimates the slices from the size of their rows: a packed slice takes about 16 bytes.
const selectBacklog = `
SELECT coalesce(min(committed_at), 0), coalesce(sum(bytes), 0)::bigint, count(*), coalesce(sum(length(packed)), 0) / 16
FROM (SELECT committed_at, bytes, packed FROM slices WHERE ` + isUnmerged + ` ORDER BY committed_at LIMIT $2) AS oldest`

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

// A Backlog sums up the rows that wait to be merged.
type Backlog struct {
	Oldest int64 // The time of the first commit, in milliseconds.
	Bytes  int64
	Rows   int
	Slices int // An estimate.
}

// Backlog sums up the shards' oldest unmerged rows, up to limit of them. That costs far less than reading them.
func (s *Store) Backlog(ctx context.Context, shards []ledger.Shard, limit int) (b Backlog, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectBacklog, shards, limit), &b.Oldest, &b.Bytes, &b.Rows, &b.Slices)
	err = db.Send(ctx)
	return b, err
}

// UnmergedRows visits the shards' rows that wait to be merged, oldest first, until visit returns false.
// All are read in one snapshot, which stays open during the visits, so they must not block.
func (s *Store) UnmergedRows(ctx context.Context, shards []ledger.Shard, visit func(ledger.Row) bool) error {
	return s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		// The cursor must exist before the statement that fetches from it is prepared.
		tx.Queue(declareUnmergedRows, shards)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		var page []ledger.Row
		var row ledger.Row
		var packed packedRow
		for {
			seen := 0
			page = page[:0]
			pg.EachRow(tx.Queue(fetchUnmergedRows), rowFields(&row, &packed), func() error {
				page, seen = s.appendRow(page, row, packed), seen+1
				return nil
			})
			if err := tx.Send(ctx); err != nil || seen == 0 {
				return err
			}
			for _, row := range page {
				if !visit(row) {
					return nil
				}
			}
		}
	})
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

// RowsIn returns the rows that refer to the given segments, which were merged or left in place.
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
