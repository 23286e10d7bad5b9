package metadata

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/silt/silt/metadata/internal/pg"
)

// This works on every released schema.
const selectOccupant = `
SELECT id, bound, greatest((SELECT max(expires_at) FROM gateways WHERE expires_at > now()),
                           (SELECT max(expires_at) FROM compactors WHERE expires_at > now()))
FROM cluster WHERE one`

const selectMirroredUntil = `SELECT max(expires_at) FROM mirrors WHERE expires_at > now()`

const selectHeldUntil = `SELECT max(held_until) FROM incarnation WHERE held_until > now()`

// Migrate refuses a database in which the previous release has stopped deletion.
const clearDeletionStopped = `UPDATE cluster SET deletion_stopped = false WHERE one`

// These are the versions of the schema that brought incarnations and mirrors.
const (
	firstIncarnationSchema = 6
	firstMirrorSchema      = 13
)

// A Target is a database that is to be restored. It may be empty, or have the schema of any release up to this one.
// Nothing is written to it before Migrate.
type Target struct{ pool *pg.Pool }

// OpenTarget connects to a database that is to be restored. The caller closes it.
func OpenTarget(ctx context.Context, cfg Config) (*Target, error) {
	pool, err := pg.Connect(ctx, cfg.pool())
	return &Target{pool}, err
}

// Close releases the connections.
func (t *Target) Close() { t.pool.Close() }

// An Occupant is what a Target holds.
type Occupant struct {
	Schema  int64 // 0 if there is none.
	Bound   bool  // It has been a cluster's database. Otherwise it has nothing to lose.
	Cluster [16]byte
	// LeasedUntil is when the last live lease of a gateway, compactor or mirror runs out, and HeldUntil when that of a recovery does.
	// They are by Postgres's clock, and zero if there is no such lease.
	LeasedUntil, HeldUntil time.Time
}

// KnowsArchive reports whether the database records how far the archive has got.
func (o Occupant) KnowsArchive() bool { return o.Schema >= pg.FirstArchivedSchema }

// OwnSchema returns the version of this release's schema.
func OwnSchema() int64 { return pg.OwnSchema() }

// Occupant reads what the database holds.
func (t *Target) Occupant(ctx context.Context) (o Occupant, err error) {
	if o.Schema, err = t.pool.Schema(ctx); err != nil || o.Schema == 0 || o.Schema > OwnSchema() {
		return o, err
	}
	db := t.pool.Work.Pipeline()
	var leased, held, mirrored pgtype.Timestamptz
	pg.ScanRow(db.Queue(selectOccupant), &o.Cluster, &o.Bound, &leased)
	if o.Schema >= firstIncarnationSchema {
		pg.ScanRow(db.Queue(selectHeldUntil), &held)
	}
	if o.Schema >= firstMirrorSchema {
		pg.ScanRow(db.Queue(selectMirroredUntil), &mirrored)
	}
	err = db.Send(ctx)
	o.LeasedUntil, o.HeldUntil = leased.Time, held.Time
	if mirrored.Time.After(o.LeasedUntil) {
		o.LeasedUntil = mirrored.Time
	}
	return o, err
}

// Store returns a store like OpenForRecovery's, which must not be closed. Before Migrate, it can read only what the database's
// schema has.
func (t *Target) Store() *Store { return newStore(t.pool.Unchecked(), nil) }

// Migrate brings the schema up to date.
func (t *Target) Migrate(ctx context.Context) error {
	if err := allowMigration(ctx, t.pool); err != nil {
		return err
	}
	return t.pool.Migrate(ctx)
}

// Rehearse calls fn with a store that sees the database as Migrate would leave it. Whatever is written through that store is
// rolled back when fn returns. The store has one connection, so fn must not use it from inside one of its own transactions.
func (t *Target) Rehearse(ctx context.Context, fn func(*Store) error) error {
	return t.pool.Rehearse(ctx, func(pool *pg.Pool) error {
		if err := pool.RehearseMigration(ctx); err != nil {
			return err
		}
		return fn(newStore(pool, nil))
	})
}

// allowMigration prepares a backup from before the archive. All its rows are about to be replaced, so its stop has no purpose left.
func allowMigration(ctx context.Context, pool *pg.Pool) error {
	schema, err := pool.Schema(ctx)
	if err != nil || schema == 0 || schema >= pg.FirstArchivedSchema {
		return err
	}
	return pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(clearDeletionStopped)
		return nil
	})
}
