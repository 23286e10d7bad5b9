package snapshot

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectOrigin = `SELECT id, (SELECT max(version_id) FROM silt_migrations), now() FROM cluster WHERE one`

const selectNotes = `SELECT name, array_agg(id) FROM archive_changes GROUP BY name`

const selectJournalThrough = `SELECT ` + selectJournalHeads

// selectChanged returns the row of each noted key. If the row was deleted, it says so and returns the key instead.
func (t Table) selectChanged() string {
	keys := listOf(len(t.Key), func(i int) string {
		return fmt.Sprintf("unnest(keys[%d]::%s[]) AS %s", i+1, t.keyType(i), quoted(t.Key[i]))
	})
	return fmt.Sprintf(`
SELECT found.record IS NULL, coalesce(found.record, record_send(ROW(k.*)))
FROM (SELECT DISTINCT %s FROM archive_changes WHERE name = $1) AS k
LEFT JOIN LATERAL (SELECT %s AS record FROM %s AS t WHERE (%s) = (%s) LIMIT 1) AS found ON true`,
		keys, t.record(), quoted(t.Name), t.Indexed("t."), t.Indexed("k."))
}

// selectNewEntries returns the journal's entries that the archive lacks. It leaves out those below their shard's fold mark, since
// the other tables have their effects.
func (t Table) selectNewEntries() string {
	return `
SELECT false, e.record FROM archive AS a, folds AS f,
     LATERAL (SELECT ` + t.record() + ` AS record FROM journal AS t
              WHERE shard = f.shard AND seq >= greatest(f.mark, a.journal_through[f.shard + 1] + 1) OFFSET 0) AS e
WHERE a.one`
}

// record is an expression for the archived columns of the row t, as one value that splitRecord can split.
func (t Table) record() string {
	return "record_send(ROW(" + listOf(len(t.Columns), func(i int) string { return "t." + quoted(t.Columns[i].Name) }) + "))"
}

// splitRecord appends a record's values to a list. A record is a count, and then each value's type, length and bytes.
func splitRecord(values [][]byte, record []byte) [][]byte {
	for rest := record[4:]; len(rest) > 0; {
		length := int32(binary.BigEndian.Uint32(rest[4:]))
		rest = rest[8:]
		if length < 0 {
			values = append(values, nil)
			continue
		}
		values, rest = append(values, rest[:length]), rest[length:]
	}
	return values
}

func (t Table) section() archive.Section {
	s := archive.Section{Table: t.Name, Columns: t.Columns}
	for _, name := range t.Key {
		s.Key = append(s.Key, slices.IndexFunc(t.Columns, func(c archive.Column) bool { return c.Name == name }))
	}
	return s
}

// Changes are the next increment, and what Confirm must record once the bucket has it.
type Changes struct {
	archive.Increment

	notes          map[string][]int64 // The ids of the notes that were read, by table.
	journalThrough []int64
}

// Changes reads, in one snapshot, the changes that no call of Confirm, Drain or GiveUp has dealt with. The caller adds the checkpoint,
// if there is one. It fails with archive.ErrTooLarge if the rows take more than maxBytes.
func (l *Lease) Changes(ctx context.Context, r Round, maxBytes int) (*Changes, error) {
	c := &Changes{notes: map[string][]int64{}}
	c.Number, c.ID, c.Incarnation = r.Number+1, archive.NewID(), r.Incarnation
	if !r.Broken {
		c.Previous = r.ID
	}
	room := maxBytes
	err := l.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(selectOrigin), &c.Cluster, &c.Schema, &c.Time)
		pg.ScanRow(tx.Queue(selectJournalThrough), &c.journalThrough)
		var name string
		var ids []int64
		pg.EachRow(tx.Queue(selectNotes), []any{&name, &ids}, func() error {
			c.notes[name] = ids
			return nil
		})
		if err := tx.Send(ctx); err != nil {
			return err
		}
		// The tables are described in the same snapshot, because a later release may migrate the schema at any time.
		if c.Schema != l.schema {
			QueueTables(tx, &l.tables)
			if err := tx.Send(ctx); err != nil {
				l.schema = 0
				return err
			}
			l.schema = c.Schema
		}
		for _, t := range l.tables {
			if t.Name == journalTable {
				c.collect(tx.Queue(t.selectNewEntries()), t, &room)
			} else if c.notes[t.Name] != nil {
				c.collect(tx.Queue(t.selectChanged(), t.Name), t, &room)
			}
		}
		return tx.Send(ctx)
	})
	if err == nil && room < 0 {
		err = archive.ErrTooLarge
	}
	return c, err
}

// collect arranges for a statement's keys and rows to become a section, and takes their size from room. It keeps nothing once room
// is negative.
func (c *Changes) collect(q *pgx.QueuedQuery, t Table, room *int) {
	q.Query(func(rows pgx.Rows) error {
		s := t.section()
		var values [][]byte
		for s.Size() <= *room && rows.Next() {
			deleted, record, list := rows.RawValues()[0], rows.RawValues()[1], &s.Rows
			if deleted[0] == 1 {
				list = &s.Deleted
			}
			values = splitRecord(values[:0], record)
			list.Append(values...)
		}
		*room -= s.Size()
		if s.Size() > 0 {
			c.Sections = append(c.Sections, s)
		}
		return rows.Err()
	})
}
