package metadata

import (
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/pressly/goose/v3"

	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestMigrationThatWaitsForABackupLetsRunningGatewaysRead(t *testing.T) {
	t.Parallel()
	db := &database{TB: t, url: pgtest.Database(t)}
	db.conn = db.connect()
	pool, err := pgxpool.New(t.Context(), db.url)
	check(t, err)
	defer pool.Close()
	check(t, withGoose(pool, func(p *goose.Provider) error {
		_, err := p.UpTo(t.Context(), 1)
		return err
	}))
	backup := db.connect()
	_, err = backup.Exec(t.Context(), `BEGIN; LOCK slices IN ACCESS SHARE MODE`) // As pg_dump does.
	check(t, err)

	migrated := make(chan error, 1)
	go func() { migrated <- Migrate(t.Context(), Config{URL: db.url, Logger: slog.New(slog.DiscardHandler)}) }()
	db.awaitBackend(`wait_event = 'relation'`)
	db.exec(`SET statement_timeout = '30s'; SELECT FROM slices`)

	check(t, backup.Close(t.Context()))
	check(t, <-migrated)
	db.exec(`SELECT arrivals FROM slices`)
}
