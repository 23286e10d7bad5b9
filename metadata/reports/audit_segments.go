package reports

import (
	"context"
	"math"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/segments"
)

// objectMustExist is the audit's only test of whether the bucket must have a segment's object. The audit reports a missing object as
// damage if this holds both before and after it asked the bucket. That is sound only if the test, once it has ceased to hold for a
// segment, never holds again.
//
// A segment without holders is appended to in the bucket. Its live bytes can return, but nothing deletes it while it is open.
const objectMustExist = `
live_bytes > 0 AND (state = 'stored' OR coalesce((SELECT holders = '{}' FROM spooled WHERE writer = s.writer AND number = s.number), false))`

const segmentRowColumns = `writer, number, bytes, live_bytes, merged, state, (` + objectMustExist + `)`

const selectSegmentRows = `
SELECT s.* FROM unnest($1::bigint[], $2::bigint[]) AS k (w, n),
     LATERAL (SELECT ` + segmentRowColumns + ` FROM segments AS s WHERE writer = k.w AND number = k.n OFFSET 0) AS s`

const selectSegmentRowsAfter = `
SELECT ` + segmentRowColumns + `,
       (SELECT coalesce(sum(bytes), 0)::bigint FROM slices WHERE tier > 0 AND writer = s.writer AND number = s.number)
FROM segments AS s WHERE (writer, number) > ($1, $2) ORDER BY writer, number LIMIT $3`

const selectUnmergedSegmentsAfter = `
SELECT writer, number, live_bytes FROM segments AS s
WHERE (writer, number) > ($1, $2) AND NOT merged AND live_bytes > 0
  AND NOT EXISTS (SELECT FROM slices WHERE tier > 0 AND writer = s.writer AND number = s.number OFFSET 0)
ORDER BY writer, number LIMIT $3`

// The unmerged rows are read through a cursor. Their index has only the time of the commit, which all rows of one fold may share,
// so each page of a query would sort those rows again.
const (
	declareUnmergedSlices = `DECLARE unmerged NO SCROLL CURSOR FOR SELECT packed FROM slices WHERE tier = 0`
	fetchUnmergedSlices   = `FETCH 2048 FROM unmerged`
)

// auditPage is how many rows one statement of an audit returns.
const auditPage = 2048

// A SegmentRow is what Postgres knows of a segment.
type SegmentRow struct {
	ID               segment.ID
	Bytes, LiveBytes int64
	Merged           bool
	State            segments.State
	MustExist        bool // If the bucket lacks the object, its records are lost.
}

func (r *SegmentRow) fields() []any {
	return []any{&r.ID.Writer, &r.ID.Number, &r.Bytes, &r.LiveBytes, &r.Merged, &r.State, &r.MustExist}
}

// SegmentRows returns the rows of those of the segments that have one.
func (s *Store) SegmentRows(ctx context.Context, ids []segment.ID) (map[segment.ID]SegmentRow, error) {
	return readSegmentRows(ctx, s.pool.Work.Pipeline(), ids)
}

func readSegmentRows(ctx context.Context, db *pg.Pipeline, ids []segment.ID) (map[segment.ID]SegmentRow, error) {
	slices.SortFunc(ids, segment.ID.Compare)
	writers, numbers := pg.SegmentColumns(slices.Compact(ids))
	rows := map[segment.ID]SegmentRow{}
	var r SegmentRow
	pg.EachRow(db.Queue(selectSegmentRows, writers, numbers), r.fields(), func() error {
		rows[r.ID] = r
		return nil
	})
	return rows, db.Send(ctx)
}

// A CountedSegment is a segment's row and the size of its slices that were merged or left in place, both of one moment.
type CountedSegment struct {
	SegmentRow
	SettledBytes int64
}

// EachSegment visits all segments, a page at a time. No transaction is open during a visit.
func (s *Store) EachSegment(ctx context.Context, visit func([]CountedSegment) error) error {
	last := CountedSegment{SegmentRow: SegmentRow{ID: segment.ID{Writer: math.MinInt64}}}
	for {
		var page []CountedSegment
		db := s.pool.Work.Pipeline()
		q := db.Queue(selectSegmentRowsAfter, last.ID.Writer, last.ID.Number, auditPage)
		pg.EachRow(q, append(last.fields(), &last.SettledBytes), func() error {
			page = append(page, last)
			return nil
		})
		if err := db.Send(ctx); err != nil {
			return err
		}
		if err := visit(page); err != nil || len(page) < auditPage {
			return err
		}
	}
}

// ScanUnmerged visits the segments that wait to be merged, and then every slice that does, whether folded or not.
// All are read in one snapshot, which stays open during the visits, so they must not block. It skips what cannot be unpacked.
func (s *Store) ScanUnmerged(ctx context.Context, live func(id segment.ID, bytes int64), slice func(ledger.Slice)) error {
	return s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		id, bytes := segment.ID{Writer: math.MinInt64}, int64(0)
		err := scanPages(ctx, tx, selectUnmergedSegmentsAfter, func() []any { return []any{id.Writer, id.Number} },
			[]any{&id.Writer, &id.Number, &bytes}, func() { live(id, bytes) })
		if err != nil {
			return err
		}
		err = scanUnmergedRows(ctx, tx, slice)
		for shard := ledger.Shard(0); shard < ledger.Shards && err == nil; shard++ {
			var entries []*ledger.Entry
			entries, _, err = readUnfolded(ctx, tx, shard)
			for _, e := range entries {
				for _, a := range e.Appends {
					slice(a.Slice)
				}
			}
		}
		return err
	})
}

func scanUnmergedRows(ctx context.Context, tx *pg.Pipeline, visit func(ledger.Slice)) error {
	// The cursor must exist before the statement that fetches from it is prepared.
	tx.Queue(declareUnmergedSlices)
	if err := tx.Send(ctx); err != nil {
		return err
	}
	for {
		var packed []byte
		seen := 0
		pg.EachRow(tx.Queue(fetchUnmergedSlices), []any{&packed}, func() error {
			seen++
			if row, err := ledger.UnpackSlices(packed); err == nil {
				for _, s := range row {
					visit(s)
				}
			}
			return nil
		})
		if err := tx.Send(ctx); err != nil || seen == 0 {
			return err
		}
	}
}

// scanPages runs a statement again and again until it has visited every row. The statement's arguments are the key of the last row
// so far, which after returns, and a limit.
func scanPages(ctx context.Context, db *pg.Pipeline, sql string, after func() []any, dest []any, visit func()) error {
	for {
		seen := 0
		pg.EachRow(db.Queue(sql, append(after(), auditPage)...), dest, func() error {
			seen++
			visit()
			return nil
		})
		if err := db.Send(ctx); err != nil || seen < auditPage {
			return err
		}
	}
}
