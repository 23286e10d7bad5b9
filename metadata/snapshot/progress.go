// Package snapshot reads the database for the archive, records how far the archive has got, and loads an archive back.
//
// Triggers note the keys of changed rows in the table archive_changes. A round reads those rows in one snapshot, and deletes the
// notes once the bucket has them. Its API may change.
package snapshot

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/internal/pg"
)

var (
	// ErrNotBegun means that nothing is archived yet, because processes of an older release may still be running.
	ErrNotBegun = errors.New("archiving begins once the last process of the previous release has stopped")
	// ErrBehind means that another database has written to the archive. This one must never be used again as it is.
	ErrBehind = errors.New("the bucket's archive is ahead of this database, which is an old backup or a copy of the cluster's database; " +
		"check --postgres and --bucket, or stop the cluster and run `silt restore`")
)

// awaitInterval is how often Await reads the archive's progress.
const awaitInterval = 50 * time.Millisecond

// A Store reads and records the state of the archive.
type Store struct{ pool *pg.Pool }

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

const thisIncarnation = `(SELECT pass FROM incarnation WHERE one)`

// A lease ends when Postgres is restarted or replaced, because its holder may have read rows that were then lost.
const leased = `(expires_at > now() AND archive.incarnation = ` + thisIncarnation + `)`

const progressColumns = `
(SELECT version >= 2 FROM version_gate WHERE one), (SELECT state = 'behind' FROM incarnation WHERE one), ` + thisIncarnation + `,
number, id, started, finished, greatest(now() - finished_as_of, '0'), ` + leased + `, broken, attempts, supersedes`

const selectProgress = `SELECT ` + progressColumns + ` FROM archive WHERE one`

const requestRound = `
UPDATE archive SET wanted = started + 1, freeing = CASE WHEN $1 THEN started + 1 ELSE freeing END WHERE one RETURNING ` + progressColumns

// Progress says how far the archive has got. Whatever was committed before a read that gave Started == s is in the archive once
// Finished > s.
type Progress struct {
	Begun  bool // No process of a release without the archive can run any more.
	Behind bool // See ErrBehind.
	// Incarnation is the database's. The rounds of different incarnations cannot be compared.
	Incarnation int64

	Number archive.Number // With ID, the newest increment. 0 if there is none.
	ID     int64          // 0 if it is not known.

	Started, Finished int64         // These count rounds, including those that found nothing to write.
	Age               time.Duration // The archive has whatever was committed longer ago than this.

	Leased     bool    // A process holds the archiver's lease.
	Broken     bool    // Some changes were not noted, so the next increment needs a checkpoint.
	Attempts   []int64 // If the increment after Number has one of these ids, this database wrote it.
	Supersedes int64   // See QueueSupersede.
}

func (p *Progress) fields() []any {
	return []any{
		&p.Begun, &p.Behind, &p.Incarnation, &p.Number, &p.ID, &p.Started, &p.Finished, &p.Age, &p.Leased, &p.Broken, &p.Attempts, &p.Supersedes,
	}
}

// Covers reports whether the archive has all that was committed before an earlier reading. It fails if waiting would not make that
// so: with ErrBehind, with ErrNotBegun, or with ErrClosed if the database has been closed since, and may have lost those commits.
func (p Progress) Covers(earlier Progress) (bool, error) {
	switch {
	case p.Behind:
		return false, ErrBehind
	case !p.Begun:
		return false, ErrNotBegun
	case p.Incarnation != earlier.Incarnation:
		return false, pg.ErrClosed
	}
	return p.Finished > earlier.Started, nil
}

// QueueProgress queues a read of the archive's progress.
func QueueProgress(db *pg.Pipeline, p *Progress) { pg.ScanRow(db.Queue(selectProgress), p.fields()...) }

// Progress returns how far the archive has got.
func (s *Store) Progress(ctx context.Context) (p Progress, err error) {
	db := s.pool.Control.Pipeline()
	QueueProgress(db, &p)
	err = db.Send(ctx)
	return p, err
}

// OFFSET 0 keeps the planner from reading other tables' keys as node ids.
const selectHasGateway = `
SELECT NOT broken AND EXISTS (
    SELECT FROM gateways AS g WHERE NOT draining AND g.expires_at > now() AND NOT EXISTS (
        SELECT FROM (SELECT keys FROM archive_changes WHERE name = 'gateways' OFFSET 0) AS c WHERE g.node_id = ANY (c.keys[1]::integer[])))
FROM archive WHERE one`

// HasGateway reports whether the archive has the lease of a gateway that is alive and does not drain.
func (s *Store) HasGateway(ctx context.Context) (has bool, err error) {
	db := s.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(selectHasGateway), &has)
	err = db.Send(ctx)
	return has, err
}

// A Purpose says why a process waits for the archive.
type Purpose int

// The purposes. Only a wait that ends in a deletion may spend a full bucket's reserve, because only then does the room come back.
const (
	ToKeep Purpose = iota
	ToDelete
)

// Request makes the next round come soon, and write an increment even if nothing has changed. That write proves that no other
// database has taken the archive over. Request returns the progress before that round.
func (s *Store) Request(ctx context.Context, why Purpose) (p Progress, err error) {
	err = s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(requestRound, why == ToDelete), p.fields()...)
		return nil
	})
	return p, err
}

// Await calls Request, and returns once all that was committed before the call is in the archive. It waits for as long as the bucket
// is down. It fails as Covers does, and as soon as Postgres fails.
func (s *Store) Await(ctx context.Context) error { return s.await(ctx, ToKeep) }

// AwaitToDelete is Await for a caller that will then delete objects.
func (s *Store) AwaitToDelete(ctx context.Context) error { return s.await(ctx, ToDelete) }

func (s *Store) await(ctx context.Context, why Purpose) error {
	p, err := s.Request(ctx, why)
	for before := p; err == nil; p, err = s.Progress(ctx) {
		if done, err := p.Covers(before); done || err != nil {
			return err
		}
		if !pause.For(ctx, awaitInterval) {
			return ctx.Err()
		}
	}
	return err
}
