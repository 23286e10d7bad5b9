package pg_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/pressly/goose/v3"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
)

// newReleasedDatabase returns a database with the schema of the first release.
func newReleasedDatabase(t *testing.T) *dbtest.Database {
	db := dbtest.At(t, pgtest.Database(t))
	pool, err := pgxpool.New(t.Context(), db.URL)
	dbtest.Check(t, err)
	defer pool.Close()
	dbtest.Check(t, pg.WithGoose(pool, func(p *goose.Provider) error {
		_, err := p.UpTo(t.Context(), 1)
		return err
	}))
	return db
}

func TestAnUnfinishedRestoreIsRefusedWithASchemaThatTheReleaseStillAccepts(t *testing.T) {
	t.Parallel()
	db := newReleasedDatabase(t)
	db.Exec(`UPDATE cluster SET deletion_stopped = true`)
	if err := metadata.Migrate(t.Context(), metadata.Config{URL: db.URL}); err == nil || !strings.Contains(err.Error(), "resume-deletion") {
		t.Fatalf("got %v", err)
	}
	dbtest.WantEqual(t, "the schema's version", db.Number(`SELECT max(version_id) FROM silt_migrations`), 1)

	db.Exec(`UPDATE cluster SET deletion_stopped = false`)
	dbtest.Check(t, metadata.Migrate(t.Context(), metadata.Config{URL: db.URL}))
	db.Exec(`UPDATE cluster SET deletion_stopped = true`) // As when the version gate rises.
	dbtest.Check(t, metadata.Migrate(t.Context(), metadata.Config{URL: db.URL}))
}

func TestMigrationThatWaitsForABackupLetsRunningGatewaysRead(t *testing.T) {
	t.Parallel()
	db := newReleasedDatabase(t)
	backup := db.Connect()
	_, err := backup.Exec(t.Context(), `BEGIN; LOCK slices IN ACCESS SHARE MODE`) // As pg_dump does.
	dbtest.Check(t, err)

	migrated := make(chan error, 1)
	go func() {
		migrated <- metadata.Migrate(t.Context(), metadata.Config{URL: db.URL, Logger: slog.New(slog.DiscardHandler)})
	}()
	db.AwaitBackend(`wait_event = 'relation'`)
	db.Exec(`SET statement_timeout = '30s'; SELECT FROM slices`)

	dbtest.Check(t, backup.Close(t.Context()))
	dbtest.Check(t, <-migrated)
	db.Exec(`SELECT arrivals FROM slices`)
}
