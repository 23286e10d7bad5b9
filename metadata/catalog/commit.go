package catalog

import (
	"context"

	"github.com/silt/silt/metadata/internal/pg"
)

const lockTable = `SELECT location FROM iceberg_tables WHERE id = $1 AND NOT dropped FOR UPDATE`

const updateVersion = `
UPDATE iceberg_tables SET location = $2, metadata_bytes = $3, row_count = $4, undecodable = $5, expired = $6,
                          next_offsets = coalesce($7::bigint[], '{}'), committed_at = floor(extract(epoch FROM now()) * 1000)
WHERE id = $1`

// Commit moves a table from the metadata file at one location to a new version, whose files must all be in the bucket. from is empty
// for the first commit.
//
// It fails with ErrTooLate if the lease is lost or the table has been dropped, and with ErrConflict if the table is not at from.
// After ErrUnknown, call it again with the same arguments: it succeeds if the table is at the new location already.
func (s *Store) Commit(ctx context.Context, l Lease, from string, to Version) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var held bool
		var found *string
		// Clearing the problem locks the lease, so that nobody takes it before this transaction has ended.
		pg.EachRow(tx.Queue(noteProblem, l.Table, l.token, ""), []any{&held}, func() error { return nil })
		pg.EachRow(tx.Queue(lockTable, l.Table), []any{&found}, func() error { return nil })
		switch err := tx.Send(ctx); {
		case err != nil:
			return err
		case !held || found == nil:
			return pg.ErrTooLate
		case *found != from && *found != to.Location:
			return pg.ErrConflict
		}
		tx.Queue(updateVersion, l.Table, to.Location, to.MetadataBytes, to.Rows, to.Undecodable, to.Expired, to.Next)
		return nil
	})
}

const (
	markDropped = `UPDATE iceberg_tables SET dropped = true WHERE id = $1`
	deleteLease = `DELETE FROM iceberg_leases WHERE table_id = $1`
	deleteTable = `DELETE FROM iceberg_tables WHERE id = $1 AND dropped`
)

// Drop takes a table from its readers and its writer, and frees its name. Its files may be deleted once the archive has that.
func (s *Store) Drop(ctx context.Context, id [16]byte) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(markDropped, id)
		return nil
	})
}

// Forget removes the row of a dropped table whose files are gone.
func (s *Store) Forget(ctx context.Context, id [16]byte) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteLease, id)
		tx.Queue(deleteTable, id)
		return nil
	})
}
