package mirrors

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const renewMirror = `
INSERT INTO mirrors (holder, job, expires_at) VALUES ($1, $2, now() + $3::interval)
ON CONFLICT (holder) DO UPDATE SET job = excluded.job, expires_at = excluded.expires_at`

const deleteExpiredMirrors = `
DELETE FROM mirrors WHERE holder = ANY (ARRAY(SELECT holder FROM mirrors WHERE expires_at < now() FOR UPDATE SKIP LOCKED))`

const selectMirrorRank = `SELECT count(*) FILTER (WHERE holder < $1), count(*) FROM mirrors WHERE job = $2 AND expires_at >= now()`

const countMirrors = `SELECT count(*) FROM mirrors WHERE expires_at >= now()`

const deleteMirror = `DELETE FROM mirrors WHERE holder = $1`

// A Share is a mirror's place among the live mirrors of its job. Its zero value has no partition.
type Share struct{ Rank, Of int }

// Has reports whether the mirror is to copy a partition. Whole shards are dealt, so that mirrors do not wait for each other's locks.
func (s Share) Has(p ledger.Partition) bool { return s.Of > 0 && int(p.Shard)%s.Of == s.Rank }

// Leads reports whether the mirror is to do what only one of its job need do, such as copying configs and groups' offsets.
func (s Share) Leads() bool { return s.Of > 0 && s.Rank == 0 }

// Renew takes or renews a mirror's lease, which lasts a LeaseTerm. process is a random number. job is any text that is equal in the
// mirrors that copy the same topics from the same cluster. Nothing is harmed if two mirrors copy one partition for a while.
func (s *Store) Renew(ctx context.Context, process int64, job string) (share Share, err error) {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	err = s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(renewMirror, process, job, pg.LeaseTerm)
		tx.Queue(deleteExpiredMirrors)
		pg.ScanRow(tx.Queue(selectMirrorRank, process, job), &share.Rank, &share.Of)
		return nil
	})
	return share, err
}

// Release gives up a mirror's lease, so that the others take its partitions at once.
func (s *Store) Release(ctx context.Context, process int64) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	return s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteMirror, process)
		return nil
	})
}

// Live returns how many mirrors have a lease.
func (s *Store) Live(ctx context.Context) (live int, err error) {
	db := s.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(countMirrors), &live)
	err = db.Send(ctx)
	return live, err
}
