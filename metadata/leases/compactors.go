package leases

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const renewCompactor = `
INSERT INTO compactors (holder, expires_at) VALUES ($1, now() + $2::interval)
ON CONFLICT (holder) DO UPDATE SET expires_at = excluded.expires_at`

const deleteExpiredCompactors = `
DELETE FROM compactors WHERE holder = ANY (ARRAY(SELECT holder FROM compactors WHERE expires_at < now() FOR UPDATE SKIP LOCKED))`

const selectCompactorRank = `SELECT count(*) FILTER (WHERE holder < $1), count(*) FROM compactors WHERE expires_at >= now()`

const countCompactors = `SELECT count(*) FROM compactors WHERE expires_at >= now()`

const deleteCompactor = `DELETE FROM compactors WHERE holder = $1`

// RenewCompactor takes or renews a compactor's lease, and returns the shards that it is to work on. The shards are dealt in turn to
// the live compactors, in the order of their process numbers.
func (s *Store) RenewCompactor(ctx context.Context, process int64) (shards []ledger.Shard, err error) {
	var rank, live int
	err = s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(renewCompactor, process, pg.LeaseTerm)
		tx.Queue(deleteExpiredCompactors)
		pg.ScanRow(tx.Queue(selectCompactorRank, process), &rank, &live)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for shard := rank; shard < ledger.Shards; shard += live {
		shards = append(shards, ledger.Shard(shard))
	}
	return shards, nil
}

// LiveCompactors returns how many compactors have a lease.
func (s *Store) LiveCompactors(ctx context.Context) (live int, err error) {
	db := s.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(countCompactors), &live)
	err = db.Send(ctx)
	return live, err
}

// ReleaseCompactor gives up a compactor's lease, so that the others take its shards at once.
func (s *Store) ReleaseCompactor(ctx context.Context, process int64) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	return s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteCompactor, process)
		return nil
	})
}
