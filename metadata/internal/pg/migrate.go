package pg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/migrations"
)

// This lock belongs to a transaction. Unlike goose's own lock, it works through a connection pooler, and is released if its process
// dies.
const lockMigrations = `SELECT pg_advisory_xact_lock(hashtext('silt migrations'))`

const (
	// lockNotAvailable is the SQLSTATE of a migration that gave up waiting for a table's lock. Migrations give up because running
	// gateways would have to queue behind them.
	lockNotAvailable = "55P03"
	migrationRetry   = 5 * time.Second
)

// Migrate brings the database's schema up to date. Any number of processes may call it at once.
func (p *Pool) Migrate(ctx context.Context) error {
	for {
		err := migrateOnce(ctx, p.conns)
		if err == nil {
			return nil
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable {
			p.Log.Warn("the schema's migration waits for a long transaction, such as a backup")
			if pause.For(ctx, migrationRetry) {
				continue
			}
		}
		return fmt.Errorf("postgres: migrate: %w", err)
	}
}

func migrateOnce(ctx context.Context, pool *pgxpool.Pool) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockMigrations); err != nil {
			return err
		}
		return withGoose(pool, func(p *goose.Provider) error {
			if err := refuseUnfinishedRestore(ctx, pool, p); err != nil {
				return err
			}
			_, err := p.Up(ctx)
			return err
		})
	})
}

// FirstArchivedSchema is the version of the schema that brought the archive.
const FirstArchivedSchema = 4

const selectDeletionStopped = `SELECT deletion_stopped FROM cluster WHERE one`

// refuseUnfinishedRestore fails if a release without the archive has stopped deletion, which this release would not obey. It must
// precede every migration, because the commands that it names refuse a schema that is newer than their own.
func refuseUnfinishedRestore(ctx context.Context, pool *pgxpool.Pool, p *goose.Provider) error {
	version, err := p.GetDBVersion(ctx)
	if err != nil || version == 0 || version >= FirstArchivedSchema {
		return err
	}
	var stopped bool
	if err := pool.QueryRow(ctx, selectDeletionStopped).Scan(&stopped); err != nil || !stopped {
		return err
	}
	return errors.New("this database was restored from a backup, and deletion is still stopped; " +
		"finish that restore with the previous release's `silt check` and `silt resume-deletion`, and then upgrade")
}

// CheckSchema fails if any of this binary's migrations has not been applied. It accepts a newer schema.
func (p *Pool) CheckSchema(ctx context.Context) error {
	return withGoose(p.conns, func(provider *goose.Provider) error {
		pending, err := provider.HasPending(ctx)
		if err != nil {
			return fmt.Errorf("postgres: read the schema's version: %w", err)
		}
		if pending {
			return errors.New("postgres: the schema is missing or out of date; run `silt migrate`")
		}
		return nil
	})
}

func withGoose(pool *pgxpool.Pool, use func(*goose.Provider) error) error {
	db := stdlib.OpenDBFromPool(pool)
	p, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("silt_migrations"))
	if err == nil {
		err = use(p)
	}
	return errors.Join(err, db.Close())
}

const selectHasSchema = `SELECT to_regclass('silt_migrations') IS NOT NULL`

const selectSchemaVersion = `SELECT coalesce(max(version_id), 0) FROM silt_migrations`

// OwnSchema returns the version of this binary's schema.
var OwnSchema = sync.OnceValue(func() int64 {
	// The files are embedded and goose has to parse the same names, so neither call can fail in a binary that migrates.
	files, _ := fs.Glob(migrations.Files, "*.sql")
	own, _ := goose.NumericComponent(files[len(files)-1])
	return own
})

// Schema returns the version of the database's schema, or 0 if it has none. It reads the version itself, because goose would create
// its table in a database that lacks it.
func (p *Pool) Schema(ctx context.Context) (version int64, err error) {
	var exists bool
	db := p.Work.Pipeline()
	ScanRow(db.Queue(selectHasSchema), &exists)
	if err := db.Send(ctx); err != nil || !exists {
		return 0, err
	}
	ScanRow(db.Queue(selectSchemaVersion), &version)
	err = db.Send(ctx)
	return version, err
}

// RequireOwnSchema fails unless the schema has exactly this binary's version. It refuses a newer one because an audit would report
// whatever it does not understand as damage.
func (p *Pool) RequireOwnSchema(ctx context.Context) error {
	switch found, err := p.Schema(ctx); {
	case err != nil || found == OwnSchema():
		return err
	case found == 0:
		return errors.New("this database has no Silt schema; check --postgres")
	default:
		return fmt.Errorf("the schema has version %d and this silt knows version %d; use the cluster's version of silt", found, OwnSchema())
	}
}
