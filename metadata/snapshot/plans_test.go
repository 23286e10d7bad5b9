package snapshot

import (
	"testing"

	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
)

func TestRoundsAndScansProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	db := dbtest.New(t)
	pool, err := pg.Connect(t.Context(), pg.Config{URL: db.URL})
	dbtest.Check(t, err)
	defer pool.Close()
	scan, err := New(pool).Scan(t.Context())
	dbtest.Check(t, err)

	statements := map[string]string{"deleteChanges": deleteChanges, "selectJournalThrough": selectJournalThrough, "selectUrgent": selectUrgent}
	for _, table := range scan.tables {
		statements["page_of_"+table.Name] = table.selectPage(false)
		statements["changed_"+table.Name] = table.selectChanged()
		if table.Name == journalTable {
			statements["selectNewEntries"] = table.selectNewEntries()
		}
	}
	db.WantIndexProbes(statements, "archived_tables")
}
