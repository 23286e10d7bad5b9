package snapshot

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func texts(db *dbtest.Database, sql string) (all []string) {
	db.Helper()
	dbtest.Check(db, db.Conn.QueryRow(db.Context(), `SELECT ARRAY(`+sql+`)`).Scan(&all))
	return all
}

func TestEveryTableIsArchivedOrSaysWhyNot(t *testing.T) {
	db := dbtest.New(t)
	const inSchema = `SELECT relname::text FROM pg_class AS c WHERE relnamespace = current_schema()::regnamespace AND `
	undeclared := texts(db, inSchema+`relkind = 'r' AND
		(relname IN (SELECT name FROM archived_tables)) = coalesce(obj_description(oid, 'pg_class') LIKE 'Not archived: _%', false)`)
	if len(undeclared) > 0 {
		t.Errorf("%v: a migration must either call archive_table, or give the table a comment that begins with \"Not archived: \"", undeclared)
	}
	forgotten := texts(db, inSchema+`relkind = 'S' AND relname <> 'offset_order' AND NOT EXISTS (
		SELECT FROM pg_depend WHERE objid = c.oid AND obj_description(refobjid, 'pg_class') LIKE 'Not archived: %')`)
	if len(forgotten) > 0 {
		t.Errorf("QueueResume does not restore the sequences %v", forgotten)
	}
}

func TestTriggersKnowEveryColumn(t *testing.T) {
	db := dbtest.New(t)
	const sources = `SELECT prosrc FROM pg_proc WHERE proname LIKE 'note\_%' ORDER BY proname`
	migrated := texts(db, sources)
	db.Exec(`SELECT archive_table(name, key, hashed, secret, ignored, unless, urgent) FROM archived_tables WHERE name <> 'journal'`)
	for i, fresh := range texts(db, sources) {
		if fresh != migrated[i] {
			t.Errorf("a migration added a column without calling archive_table again, so this misses its changes:%s", migrated[i])
		}
	}
}
