package pg_test

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestSynchronousCommitIsRaisedAndNeverLowered(t *testing.T) {
	db := dbtest.New(t)
	for setting, want := range map[string]string{"off": "on", "local": "on", "remote_apply": "remote_apply"} {
		db.Exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = ` + setting + `', current_database()); END $$`)
		var got string
		dbtest.Check(t, openPool(t, db.URL).Work.Transact(t.Context(), func(tx *pg.Pipeline) error {
			pg.ScanRow(tx.Queue(`SHOW synchronous_commit`), &got)
			return nil
		}))
		dbtest.WantEqual(t, "synchronous_commit", got, want)
	}
}
