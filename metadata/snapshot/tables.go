package snapshot

import (
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

// Migrations list the archived tables, by calling archive_table. A generated column is left out, since Postgres computes it again.
const selectTables = `
SELECT t.name, t.key, t.hashed, c.names, c.types
FROM archived_tables AS t,
     LATERAL (SELECT array_agg(attname::text ORDER BY attnum) AS names, array_agg(format_type(atttypid, NULL) ORDER BY attnum) AS types
              FROM pg_attribute
              WHERE attrelid = t.name::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attname <> ALL (t.secret)) AS c
ORDER BY t.name`

// journalTable is the one archived table whose changes no trigger notes.
const journalTable = "journal"

// A Table is a table that is archived.
type Table struct {
	Name    string
	Columns []archive.Column // Those that are archived, with their types as SQL writes them.
	Key     []string         // The columns that identify a row, in the order of the table's unique index.

	hashed string // The column of Key that the index holds as its sha256, if any.
}

// QueueTables queues a read of the archived tables, in the order of their names.
func QueueTables(db *pg.Pipeline, tables *[]Table) {
	var t Table
	var names, types []string
	*tables = nil
	pg.EachRow(db.Queue(selectTables), []any{&t.Name, &t.Key, &t.hashed, &names, &types}, func() error {
		t.Columns = nil
		for i, name := range names {
			t.Columns = append(t.Columns, archive.Column{Name: name, Type: types[i]})
		}
		*tables = append(*tables, t)
		return nil
	})
}

// Indexed returns the expressions of the table's unique index, separated by commas. Each column's name gets a prefix, such as "t.".
// A statement that compares or orders rows by these expressions can use that index.
func (t Table) Indexed(prefix string) string {
	return t.indexedOver(func(i int) string { return prefix + quoted(t.Key[i]) })
}

// indexedOver is Indexed with any expression in place of the key's i-th column.
func (t Table) indexedOver(value func(i int) string) string {
	return listOf(len(t.Key), func(i int) string {
		if t.Key[i] == t.hashed {
			return "sha256(" + value(i) + ")"
		}
		return value(i)
	})
}

func (t Table) keyType(i int) string {
	for _, c := range t.Columns {
		if c.Name == t.Key[i] {
			return c.Type
		}
	}
	panic("the key of " + t.Name + " is not archived")
}

func quoted(name string) string { return pgx.Identifier{name}.Sanitize() }

func listOf(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}
