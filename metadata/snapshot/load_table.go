package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

// These statements are templates. In order, their arguments are the table, its staged rows, its staged deletions, the key's
// columns and the archived columns. A staged row's silt_order is the place of its section among those of the table.
const (
	deleteRows   = `DELETE FROM %[1]s`
	truncateRows = `TRUNCATE %[1]s`

	createStaging = `
CREATE TEMPORARY TABLE %[2]s (LIKE %[1]s INCLUDING DEFAULTS INCLUDING GENERATED, silt_order bigint) ON COMMIT DROP;
CREATE TEMPORARY TABLE %[3]s ON COMMIT DROP AS SELECT %[4]s, silt_order FROM %[2]s WITH NO DATA`

	// Every changed row is deleted before any is inserted, so no unique index ever sees rows of two different moments.
	applyStaged = `
ANALYZE %[2]s (%[4]s), %[3]s (%[4]s);
DELETE FROM %[1]s WHERE (%[4]s) IN (SELECT %[4]s FROM %[2]s UNION ALL SELECT %[4]s FROM %[3]s);
INSERT INTO %[1]s (%[5]s)
SELECT %[5]s FROM (SELECT DISTINCT ON (%[4]s) * FROM %[2]s ORDER BY %[4]s, silt_order DESC) AS newest
LEFT JOIN (SELECT %[4]s, max(silt_order) AS silt_deleted FROM %[3]s GROUP BY %[4]s) AS deleted USING (%[4]s)
WHERE silt_order >= coalesce(silt_deleted, 0)`

	// A table of one row is updated in place, and so keeps the columns that are not archived, such as the peers' secret.
	applyStagedRow = `UPDATE %[1]s SET (%[5]s) = (SELECT %[5]s FROM %[2]s ORDER BY silt_order DESC LIMIT 1)`
)

type loadHints struct {
	otherUnique bool // It has a unique index besides its key's.
	truncate    bool
}

// An origin says what kind of object a section comes from.
type origin struct {
	scanned bool // It has a checkpoint's rows, and not changes to them.
	older   bool // Its schema is older than the database's.
}

// A tableLoad fills one table. A checkpoint's rows are copied straight into it. Changed rows and deletions are staged in
// temporary tables, and applied together at the end, so the work does not grow with the number of increments.
//
// A checkpoint has each key once, but its rows are from different moments: two of its topics can have the same name, for example.
// So a table with a second unique index has the checkpoint's rows staged too.
type tableLoad struct {
	Table
	loadHints
	tx *pg.Pipeline

	sections              int64 // How many have been added.
	staging               bool  // The temporary tables exist.
	direct, rows, deleted copyBuffer
}

func (t *tableLoad) hasOneRow() bool { return slices.Equal(t.Key, []string{"one"}) }

func (t *tableLoad) stagedRows() string    { return "pg_temp." + quoted("silt_rows_"+t.Name) }
func (t *tableLoad) stagedDeleted() string { return "pg_temp." + quoted("silt_deleted_"+t.Name) }

func (t *tableLoad) run(ctx context.Context, template string) error {
	key := listOf(len(t.Key), func(i int) string { return quoted(t.Key[i]) })
	columns := listOf(len(t.Columns), func(i int) string { return quoted(t.Columns[i].Name) })
	return t.tx.Script(ctx, fmt.Sprintf(template, quoted(t.Name), t.stagedRows(), t.stagedDeleted(), key, columns))
}

// add takes the table's next section. The first one empties the table. A checkpoint has a section for every table, so a table that
// gets none is newer than the archive, and keeps the rows that its migration gave it.
func (t *tableLoad) add(ctx context.Context, s archive.Section, from origin) error {
	values, keys, err := t.match(s, from.older)
	if err != nil {
		return err
	}
	t.sections++
	if t.sections == 1 && !t.hasOneRow() {
		if err := t.empty(ctx); err != nil {
			return err
		}
	}
	if s.Size() == 0 {
		return nil
	}
	if from.scanned && !t.otherUnique && !t.hasOneRow() {
		return t.direct.add(ctx, t.tx, quoted(t.Name), values, s.Rows, unordered)
	}
	if !t.staging {
		t.staging = true
		if err := t.run(ctx, createStaging); err != nil {
			return err
		}
	}
	if err := t.deleted.add(ctx, t.tx, t.stagedDeleted(), keys, s.Deleted, t.sections); err != nil {
		return err
	}
	return t.rows.add(ctx, t.tx, t.stagedRows(), values, s.Rows, t.sections)
}

func (t *tableLoad) empty(ctx context.Context) error {
	if t.truncate {
		return t.run(ctx, truncateRows)
	}
	return t.run(ctx, deleteRows)
}

// match says which of the values of a section's rows, and of its deleted keys, go to which of the table's columns.
func (t Table) match(s archive.Section, older bool) (values, keys selection, err error) {
	for i, c := range s.Columns {
		own := slices.IndexFunc(t.Columns, func(own archive.Column) bool { return own.Name == c.Name })
		switch {
		case own < 0 && older:
		case own < 0:
			return nil, nil, fmt.Errorf("the database does not archive a column %q", c.Name)
		case t.Columns[own].Type != c.Type:
			return nil, nil, fmt.Errorf("column %s is %q in the archive and %q in the database", c.Name, c.Type, t.Columns[own].Type)
		default:
			values = append(values, selected{c.Name, i})
		}
	}
	for i, column := range s.Key {
		keys = append(keys, selected{s.Columns[column].Name, i})
	}
	if !slices.EqualFunc(keys, t.Key, func(key selected, own string) bool { return key.column == own }) {
		return nil, nil, errors.New("it has another key in the archive than in the database")
	}
	return values, keys, nil
}

// finish sends what is buffered, and applies what is staged.
func (t *tableLoad) finish(ctx context.Context) error {
	for _, buffer := range []*copyBuffer{&t.direct, &t.rows, &t.deleted} {
		if err := buffer.flush(ctx, t.tx); err != nil {
			return err
		}
	}
	switch {
	case !t.staging:
		return nil
	case t.hasOneRow():
		return t.run(ctx, applyStagedRow)
	}
	return t.run(ctx, applyStaged)
}
