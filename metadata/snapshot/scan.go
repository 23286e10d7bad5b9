package snapshot

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

// pageRows returns the most rows that one statement of a scan reads.
func (t Table) pageRows() int {
	if t.Name == "schemas" {
		return 64 // Each can have a megabyte.
	}
	return 2000
}

// selectPage returns a page of rows in the order of their keys, each with its key as text. Unless it is the first page, it begins
// after the key in $1.
func (t Table) selectPage(first bool) string {
	after := ""
	if !first {
		after = fmt.Sprintf("WHERE (%s) > (%s)", t.Indexed("t."),
			t.indexedOver(func(i int) string { return fmt.Sprintf("($1::text[])[%d]::%s", i+1, t.keyType(i)) }))
	}
	return fmt.Sprintf(`SELECT %s, ARRAY[%s] FROM %s AS t %s ORDER BY %s LIMIT %d`, t.record(),
		listOf(len(t.Key), func(i int) string { return "t." + quoted(t.Key[i]) + "::text" }), quoted(t.Name), after, t.Indexed("t."), t.pageRows())
}

// A Scan reads every archived row for a checkpoint. It uses many short transactions, so it holds up no vacuum, and its rows are of
// different moments. That does no harm: whatever changes during the scan is also in an increment, which a restore applies afterwards.
type Scan struct {
	pool   *pg.Pool
	header archive.PartHeader // Of every part.
	tables []Table            // Those that are not finished.
	after  []string           // The key of the last row that was read from the first of them, if any.
}

// Scan begins a checkpoint. The increment that is its base must have been confirmed before the call.
func (s *Store) Scan(ctx context.Context) (*Scan, error) {
	scan := &Scan{pool: s.pool}
	err := s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(selectOrigin), &scan.header.Cluster, &scan.header.Schema, new(time.Time))
		QueueTables(tx, &scan.tables)
		return nil
	})
	return scan, err
}

// Done reports whether every row has been read.
func (s *Scan) Done() bool { return len(s.tables) == 0 }

// Next returns the checkpoint's next part, which ends with the row that takes it to partBytes. Every table gets a section in some
// part, even if it is empty. The caller adds the checkpoint and the index. After an error the scan is of no use.
func (s *Scan) Next(ctx context.Context, partBytes int) (archive.Part, error) {
	part := archive.Part{PartHeader: s.header}
	for room := partBytes; room > 0 && !s.Done(); {
		section := s.tables[0].section()
		more := true
		for more && section.Size() < room {
			var err error
			if more, err = s.readPage(ctx, &section, room); err != nil {
				return part, err
			}
		}
		if !more {
			s.tables, s.after = s.tables[1:], nil
		}
		part.Sections = append(part.Sections, section)
		room -= section.Size()
	}
	return part, nil
}

// readPage adds rows to a section until the page ends or the section has that size. It reports whether the table may have more.
func (s *Scan) readPage(ctx context.Context, section *archive.Section, size int) (more bool, err error) {
	var args []any
	if s.after != nil {
		args = append(args, s.after)
	}
	db := s.pool.Work.Pipeline()
	db.Queue(s.tables[0].selectPage(s.after == nil), args...).Query(func(rows pgx.Rows) error {
		var values [][]byte
		for read := 1; !more && rows.Next(); read++ {
			values = splitRecord(values[:0], rows.RawValues()[0])
			section.Rows.Append(values...)
			more = read == s.tables[0].pageRows() || section.Size() >= size
		}
		if more {
			return rows.Scan(nil, &s.after)
		}
		return rows.Err()
	})
	err = db.Send(ctx)
	return more, err
}
