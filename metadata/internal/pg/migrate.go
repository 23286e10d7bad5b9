package pg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
			_, err := p.Up(ctx)
			return err
		})
	})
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

// RequireOwnSchema fails unless the schema has exactly this binary's version. It refuses a newer one because an audit would report
// whatever it does not understand as damage. It reads the version itself, because goose would create its table in a database that
// lacks it.
func (p *Pool) RequireOwnSchema(ctx context.Context) error {
	files, err := fs.Glob(migrations.Files, "*.sql")
	if err != nil {
		return err
	}
	own, err := goose.NumericComponent(files[len(files)-1])
	if err != nil {
		return err
	}
	var exists bool
	var found int64
	db := p.Work.Pipeline()
	ScanRow(db.Queue(selectHasSchema), &exists)
	if err := db.Send(ctx); err != nil {
		return err
	}
	if !exists {
		return errors.New("this database has no Silt schema; check --postgres")
	}
	ScanRow(db.Queue(selectSchemaVersion), &found)
	if err := db.Send(ctx); err != nil || found == own {
		return err
	}
	return fmt.Errorf("the schema has version %d and this silt knows version %d; use the cluster's version of silt", found, own)
}
