package metadata

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/silt/silt/migrations"
)

// A transaction's lock, unlike goose's own, works through a pooler and ends with its process.
const lockMigrations = `SELECT pg_advisory_xact_lock(hashtext('silt migrations'))`

// Migrate brings the database's schema up to date. Any number of processes may call it at once.
func Migrate(ctx context.Context, cfg Config) error {
	pool, err := connect(ctx, cfg, primaryOnly)
	if err != nil {
		return err
	}
	defer pool.close()
	err = pgx.BeginFunc(ctx, pool.conns, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockMigrations); err != nil {
			return err
		}
		return withGoose(pool.conns, func(p *goose.Provider) error {
			_, err := p.Up(ctx)
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("postgres: migrate: %w", err)
	}
	return nil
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
