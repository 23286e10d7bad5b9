// Package memory rolls a database forward after it has lost commits. Each process remembers the transactions in which it decided
// something, until the archive has them. After a loss the survivors deposit what they remember, and one of them replays it.
// Package redo has the records, and decides which of them can be replayed.
//
// Its API may change.
package memory

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/policy"
	"github.com/silt/silt/metadata/schemas"
	"github.com/silt/silt/metadata/segments"
	"github.com/silt/silt/metadata/snapshot"
)

const (
	// partBytes is the size of the parts in which a deposit is written and read, each in a round trip of its own.
	partBytes = 4 << 20
	// A receipt must outlast any outage of the bucket, or its process would take its absence for a loss.
	receiptExpiry = 7 * 24 * time.Hour
	// depositExpiry is how long a deposit stays once the database is open again.
	depositExpiry = 10 * time.Minute
)

const selectReceipts = `SELECT lane, number FROM receipts WHERE process = $1`

const deleteDeposit = `DELETE FROM deposits WHERE roll = $1 AND life = $2`

const insertDepositPart = `INSERT INTO deposits (roll, life, part, packed) VALUES ($1, $2, $3, $4)`

const deleteOldRows = `
WITH r AS (DELETE FROM receipts WHERE ctid = ANY (ARRAY(
               SELECT ctid FROM receipts WHERE written_at < now() - $1::interval FOR UPDATE SKIP LOCKED))),
     d AS (DELETE FROM deposits WHERE ctid = ANY (ARRAY(
               SELECT ctid FROM deposits WHERE written_at < now() - $2::interval FOR UPDATE SKIP LOCKED)))
DELETE FROM replays WHERE ctid = ANY (ARRAY(SELECT ctid FROM replays WHERE written_at < now() - $2::interval FOR UPDATE SKIP LOCKED))`

// A Store is one process's memory of its commits. A store that was opened for a recovery or an operator remembers nothing, and only
// its Replay may be called.
type Store struct {
	pool     *pg.Pool
	views    *journal.Views
	policy   *policy.Store
	schemas  *schemas.Store
	segments *segments.Store

	awaited awaited // Only Release uses this.
}

// awaited says that the archive will have whatever was committed before a time, once a round after the given one has finished.
type awaited struct {
	life   int64
	before time.Time
	round  int64
}

// New returns the memory of the pool's transactions. It registers its metrics, unless r is nil.
func New(pool *pg.Pool, views *journal.Views, settings *policy.Store, registry *schemas.Store, segs *segments.Store, r prometheus.Registerer) *Store {
	with := promauto.With(r)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "silt_remembered_bytes", Help: "Memory that holds commits which the archive may not have yet.",
	}, func() float64 { return float64(pool.Keeper.Status().Bytes) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "silt_remembered_partial", Help: "1 if this process had to forget commits that the archive may not have yet.",
	}, func() float64 {
		if pool.Keeper.Status().Partial {
			return 1
		}
		return 0
	})
	return &Store{pool: pool, views: views, policy: settings, schemas: registry, segments: segs}
}

func (s *Store) seen() redo.Seen {
	seen := s.views.Seen()
	seen.Steps = append(seen.Steps, s.policy.Seen(), s.schemas.Seen())
	return seen
}

// Missing reports whether the database lacks a commit that this process remembers, or that it has read. It takes one round trip.
// Remembered transactions that are in flight when it is called end with ErrUnknown, since the answer does not cover them.
func (s *Store) Missing(ctx context.Context) (missing bool, _ error) {
	seen := s.seen()
	issued := s.pool.Keeper.Newest(&seen)
	db := s.pool.Control.Pipeline()
	base := &redo.Base{}
	if err := queueBase(db, base, seen.Steps); err != nil {
		return false, err
	}
	var lane int
	var number int64
	pg.EachRow(db.Queue(selectReceipts, s.pool.Keeper.Process), []any{&lane, &number}, func() error {
		if lane < len(issued) && number >= issued[lane] {
			issued[lane] = 0
		}
		return nil
	})
	if err := db.Send(ctx); err != nil {
		return false, err
	}
	return !base.Has(seen) || slices.Max(issued[:]) > 0, nil
}

// Deposit writes all that this process remembers and has read, for the Replay of a roll call. It may be repeated. Transactions in
// flight end as they do after Missing, and the caller must begin no more of them until the recovery is over.
func (s *Store) Deposit(ctx context.Context, roll int64) error {
	life := s.pool.Keeper.Status().Life
	deposit, err := s.pool.Keeper.Deposit()
	if err != nil {
		return err
	}
	deposit.Writer, deposit.Seen = s.segments.Writer(), s.seen()
	parts := slices.Collect(slices.Chunk(deposit.Pack(), partBytes))
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteDeposit, roll, life)
		for i, part := range parts {
			tx.Queue(insertDepositPart, roll, life, i, part)
			if err := tx.Send(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// Forget drops all that this process remembers. Call it before the process commits to a database that has been recovered. Do not
// call it after a restart that lost nothing, because the archive may still lack those commits.
func (s *Store) Forget() { s.pool.Keeper.Forget() }

// Release drops what the archive is now known to have. Call it about once a second, and from one goroutine only.
func (s *Store) Release(ctx context.Context) error {
	keeper := s.pool.Keeper
	next := awaited{life: keeper.Status().Life, before: time.Now()}
	var progress snapshot.Progress
	db := s.pool.Control.Pipeline()
	snapshot.QueueProgress(db, &progress)
	if err := db.Send(ctx); err != nil || progress.Behind {
		return err
	}
	next.round = progress.Started
	switch {
	case !progress.Begun:
		keeper.Release(next.before) // There is no archive to wait for, and no recovery that would use the records.
	case s.awaited.life != next.life:
		s.awaited = next
	case progress.Finished > s.awaited.round:
		keeper.Release(s.awaited.before)
		s.awaited = next
	}
	return nil
}

// QueueExpiry queues the removal of the receipts of processes that are long gone, and of what past recoveries have left.
func QueueExpiry(tx *pg.Pipeline) { tx.Queue(deleteOldRows, receiptExpiry, depositExpiry) }
