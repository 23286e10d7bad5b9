package catalog

import (
	"context"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/snapshot"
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

// Archived returns a table once the archive has that version of it, or a later one. No restore or healing then goes back behind it.
// It costs the archive a write, and waits for as long as the bucket is down. It fails with snapshot.ErrNotBegun during an upgrade from
// the first release, and with ErrTooLate if the lease is lost.
//
// Call it before deleting files, and spare all that the returned version or a later one names. Call it also before writing a table's
// first file, since files in the folder of a table that the database has lost would never be deleted.
func (s *Store) Archived(ctx context.Context, l Lease) (Table, error) {
	t, err := s.ByID(ctx, l.Table)
	if err != nil {
		return Table{}, err
	}
	if err := snapshot.New(s.pool).Await(ctx); err != nil {
		return Table{}, err
	}
	// The lease shows that the database was not replaced between the read and the wait.
	return t, s.Renew(ctx, l)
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
