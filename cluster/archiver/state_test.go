package archiver

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/archive"
)

// A row has each column's value in Postgres's binary format, and lacks those that are null.
type row map[string]string

func (r row) integer(column string) int64 {
	padded := append(make([]byte, 8), r[column]...)
	return int64(binary.BigEndian.Uint64(padded[len(padded)-8:]))
}

// A state has each table's rows, by key.
type state map[string]map[string]row

func (s state) apply(section archive.Section) {
	if s[section.Table] == nil {
		s[section.Table] = map[string]row{}
	}
	for key := range section.Deleted.All() {
		delete(s[section.Table], fmt.Sprintf("%x", key))
	}
	for values := range section.Rows.All() {
		var key [][]byte
		for _, column := range section.Key {
			key = append(key, values[column])
		}
		r := row{}
		for i, value := range values {
			if value != nil {
				r[section.Columns[i].Name] = string(value)
			}
		}
		s[section.Table][fmt.Sprintf("%x", key)] = r
	}
}

// archived returns the state that a restore would load.
func (r *rig) archived() state {
	r.Helper()
	plan, err := archive.NewPlan(r.Context(), r.bucket.Bucket)
	check(r, err)
	if len(plan.Damaged) > 0 {
		r.Fatalf("the archive is damaged: %v", plan.Damaged)
	}
	s := state{}
	for step, err := range plan.Read(r.Context(), r.bucket.Bucket) {
		check(r, err)
		for _, section := range step.Sections {
			s.apply(section)
		}
	}
	return s
}

// notRestored are the columns whose archived values may be old, or missing.
var notRestored = map[string][]string{
	"cluster": {"peer_secret", "swept_at", "binding_until"}, "segments": {"dead"}, "writers": {"seen_at"},
	"gateways": {"expires_at"}, "coordinators": {"expires_at"}, "group_offsets": {"retained_from", "ordinal"},
	"offset_blocks": {"retained_from", "ages"},
}

// wantArchiveEqualsDatabase compares every archived table. It reads the database in another way than the archiver does.
func (r *rig) wantArchiveEqualsDatabase() {
	r.Helper()
	archived := r.archived()
	marks := map[int64]int64{}
	for _, fold := range archived["folds"] {
		marks[fold.integer("shard")] = fold.integer("mark")
	}
	maps.DeleteFunc(archived["journal"], func(_ string, e row) bool { return e.integer("seq") < marks[e.integer("shard")] })

	for _, table := range r.texts(`SELECT name FROM archived_tables`) {
		if archived[table] == nil {
			r.Errorf("the archive has no section for %s", table)
		}
		got, want := describe(table, slices.Collect(maps.Values(archived[table]))), describe(table, r.rows(table))
		for _, text := range got {
			if _, found := slices.BinarySearch(want, text); !found {
				r.Fatalf("%s: only the archive has %s", table, text)
			}
		}
		if len(got) != len(want) {
			r.Fatalf("%s: the archive has %d rows, and the database %d", table, len(got), len(want))
		}
	}
}

func describe(table string, rows []row) (texts []string) {
	for _, r := range rows {
		for _, column := range notRestored[table] {
			delete(r, column)
		}
		texts = append(texts, fmt.Sprintf("%q", r))
	}
	slices.Sort(texts)
	return texts
}

func (r *rig) rows(table string) (all []row) {
	sql := `SELECT * FROM ` + table
	if table == "journal" {
		sql += ` WHERE seq >= (SELECT mark FROM folds WHERE shard = journal.shard)`
	}
	rows, err := r.db.Query(r.Context(), sql, pgx.QueryResultFormats{pgx.BinaryFormatCode})
	check(r, err)
	for rows.Next() {
		next := row{}
		for i, value := range rows.RawValues() {
			if value != nil {
				next[rows.FieldDescriptions()[i].Name] = string(value)
			}
		}
		all = append(all, next)
	}
	check(r, rows.Err())
	return all
}

func (r *rig) texts(sql string, args ...any) (all []string) {
	r.Helper()
	check(r, r.db.QueryRow(r.Context(), `SELECT ARRAY(`+sql+`)`, args...).Scan(&all))
	return all
}
