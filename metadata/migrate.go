package metadata

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/migrations"
)

// A transaction's lock, unlike goose's own, works through a pooler and ends with its process.
const lockMigrations = `SELECT pg_advisory_xact_lock(hashtext('silt migrations'))`

const (
	// lockNotAvailable is the SQLSTATE of a migration that gave up on a busy table, so as not to hold up running gateways.
	lockNotAvailable = "55P03"
	migrationRetry   = 5 * time.Second
)

// Migrate brings the database's schema up to date. Any number of processes may call it at once.
func Migrate(ctx context.Context, cfg Config) error {
	pool, err := connect(ctx, cfg, primaryOnly)
	if err != nil {
		return err
	}
	defer pool.close()
	for {
		err := migrateOnce(ctx, pool.conns)
		if err == nil {
			return nil
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable {
			pool.log.Warn("the schema's migration waits for a long transaction, such as a backup")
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

func checkSchema(ctx context.Context, pool *pgxpool.Pool) error {
	return withGoose(pool, func(p *goose.Provider) error {
		pending, err := p.HasPending(ctx)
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
