package metadata

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const insertSlices = `
INSERT INTO slices (partition_id, start_offset, end_offset, writer, number, tier, shard,
                    bytes, max_timestamp, first_stamp, committed_at, packed, arrivals)
SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::smallint[], $7::smallint[],
                     $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bytea[], $13::bytea[])`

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

// A Place is an offset of a partition.
type Place struct {
	Partition ledger.PartitionID
	Offset    ledger.Offset
}

// UnmergedRows visits the rows of the shards that a fold wrote, oldest first, until visit returns false.
func (s *Store) UnmergedRows(ctx context.Context, shards []ledger.Shard, visit func(ledger.Row) bool) error {
	var committedAt, end int64
	var last ledger.Row
	for {
		var page []ledger.Row
		var seen int
		var packed packedRow
		db := read(s.work)
		q := db.queue(selectUnmergedRows, shards, committedAt, last.Partition.ID, end, unmergedPage)
		eachRow(q, append(rowFields(&last, &packed), &committedAt, &end), func() error {
			page, seen = s.appendRow(page, last, packed), seen+1
			return nil
		})
		if err := db.send(ctx); err != nil {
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

// RowsAfter returns up to limit rows that end after each place, in order.
func (s *Store) RowsAfter(ctx context.Context, places []Place, limit int) ([]ledger.Row, error) {
	partitions, offsets := placeColumns(places)
	return s.readRows(ctx, read(s.work), selectRowsAfter, partitions, offsets, limit)
}

// DirtyRowsBefore returns the last rows before each place that key compaction has not examined, up to limit of them.
func (s *Store) DirtyRowsBefore(ctx context.Context, places []Place, limit int) ([]ledger.Row, error) {
	partitions, offsets := placeColumns(places)
	return s.readRows(ctx, read(s.work), selectDirtyRowsBefore, partitions, offsets, limit)
}

// RowsIn returns the rows that refer to merged segments.
func (s *Store) RowsIn(ctx context.Context, segments []segment.ID) ([]ledger.Row, error) {
	writers, numbers := segmentColumns(segments)
	return s.readRows(ctx, read(s.work), selectRowsIn, writers, numbers)
}

func (s *Store) readRows(ctx context.Context, db *session, sql string, args ...any) (rows []ledger.Row, err error) {
	s.collectRows(db.queue(sql, args...), &rows)
	err = db.send(ctx)
	return rows, err
}

func (s *Store) collectRows(q *pgx.QueuedQuery, rows *[]ledger.Row) {
	var row ledger.Row
	var packed packedRow
	eachRow(q, rowFields(&row, &packed), func() error {
		*rows = s.appendRow(*rows, row, packed)
		return nil
	})
}

// A packedRow is the columns of a row that have to be unpacked.
type packedRow struct{ slices, arrivals []byte }

func rowFields(row *ledger.Row, packed *packedRow) []any {
	return []any{&row.Partition.ID, &row.Partition.Shard, &row.Tier, &row.FirstStamp, &packed.slices, &packed.arrivals}
}

// appendRow leaves a damaged row out. Nothing is done across the gap that this makes, and other partitions go on.
func (s *Store) appendRow(rows []ledger.Row, row ledger.Row, packed packedRow) []ledger.Row {
	var err error
	row.Slices, err = ledger.UnpackSlices(packed.slices)
	if err == nil {
		row.Arrivals, err = ledger.UnpackArrivals(packed.arrivals)
	}
	if err != nil || len(row.Slices) == 0 {
		s.complain.Do(func() { s.log.Error("cannot read an index row", "partition", row.Partition.ID, "err", err) })
		return rows
	}
	return append(rows, row)
}

// rowKeys tells rows from any that have replaced them.
type rowKeys struct {
	partitions, starts, ends, writers, numbers []int64
	tiers                                      []int16
}

func keysOf(rows []ledger.Row) []any {
	var k rowKeys
	for _, r := range rows {
		k.partitions, k.tiers = append(k.partitions, int64(r.Partition.ID)), append(k.tiers, r.Tier)
		k.starts, k.ends = append(k.starts, int64(r.Start())), append(k.ends, int64(r.End()))
		k.writers, k.numbers = append(k.writers, int64(r.MergedInto().Writer)), append(k.numbers, r.MergedInto().Number)
	}
	return []any{k.partitions, k.starts, k.ends, k.writers, k.numbers, k.tiers}
}

func queueRows(tx *session, rows []ledger.Row) {
	var shards []int16
	var sizes, timestamps, stamps, committed []int64
	var packed, arrivals [][]byte
	for _, r := range rows {
		shards, sizes = append(shards, int16(r.Partition.Shard)), append(sizes, r.Bytes())
		timestamps, stamps = append(timestamps, r.MaxTimestamp()), append(stamps, r.FirstStamp)
		committed, packed = append(committed, r.Slices[0].CommittedAt), append(packed, ledger.PackSlices(r.Slices))
		arrivals = append(arrivals, ledger.PackArrivals(r.Arrivals))
	}
	tx.queue(insertSlices, append(keysOf(rows), shards, sizes, timestamps, stamps, committed, packed, arrivals)...)
}

func placeColumns(places []Place) (partitions, offsets []int64) {
	for _, p := range places {
		partitions, offsets = append(partitions, int64(p.Partition)), append(offsets, int64(p.Offset))
	}
	return partitions, offsets
}

func segmentColumns(ids []segment.ID) (writers, numbers []int64) {
	for _, id := range ids {
		writers, numbers = append(writers, int64(id.Writer)), append(numbers, id.Number)
	}
	return writers, numbers
}
