package metadata

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/pressly/goose/v3"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/migrations"
)

const selectHasSchema = `SELECT to_regclass('silt_migrations') IS NOT NULL`

const selectSchemaVersion = `SELECT coalesce(max(version_id), 0) FROM silt_migrations`

const selectPartitionName = `
SELECT name, array_position(partition_ids, $1::bigint) - 1 FROM topics
WHERE deleted_at IS NULL AND $1::bigint = ANY (partition_ids)`

const selectIndexedBytes = `SELECT coalesce(sum(bytes), 0)::bigint FROM logs WHERE NOT deleted`

// OpenToAudit connects without writing anything, so a standby or a role that may only read will do.
// The store is no writer and has no topics or views: it serves the audit, the binding, leases and segments' states, and must not be run.
func OpenToAudit(ctx context.Context, cfg Config) (*Store, error) {
	// The primary is preferred, because a standby may be behind, and some commands go on to write.
	pool, err := connect(ctx, cfg, primaryOnly)
	if errors.Is(err, pgconn.ErrReadOnlyConnection) {
		pool, err = connect(ctx, cfg, anyNode)
	}
	if err != nil {
		return nil, err
	}
	few := pool.share(forControl) // Enough to recheck several suspects at once.
	s := &Store{pool: pool, work: few, control: few, log: pool.log, metrics: newMetrics(nil)}
	if err := s.requireOwnSchema(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return s, nil
}

// requireOwnSchema does not ask goose, which creates its table in any database that lacks it.
// It refuses a newer schema too: what an audit does not understand would look like damage.
func (s *Store) requireOwnSchema(ctx context.Context) error {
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
	db := read(s.work)
	scanRow(db.queue(selectHasSchema), &exists)
	if err := db.send(ctx); err != nil {
		return err
	}
	if !exists {
		return errors.New("this database has no Silt schema; check --postgres")
	}
	scanRow(db.queue(selectSchemaVersion), &found)
	if err := db.send(ctx); err != nil || found == own {
		return err
	}
	return fmt.Errorf("the schema has version %d and this silt knows version %d; use the cluster's version of silt", found, own)
}

// PartitionName returns a partition's topic and its index there. The topic is empty if it was deleted.
func (s *Store) PartitionName(ctx context.Context, id ledger.PartitionID) (topic string, index int32, err error) {
	db := read(s.work)
	eachRow(db.queue(selectPartitionName, id), []any{&topic, &index}, func() error { return nil })
	err = db.send(ctx)
	return topic, index, err
}

// IndexedBytes returns the size of all folded slices of partitions that are not deleted.
func (s *Store) IndexedBytes(ctx context.Context) (bytes int64, err error) {
	db := read(s.work)
	scanRow(db.queue(selectIndexedBytes), &bytes)
	err = db.send(ctx)
	return bytes, err
}
