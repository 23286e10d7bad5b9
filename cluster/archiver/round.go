package archiver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata/snapshot"
)

var (
	// errNeedsCheckpoint means that no increment can be written until the term's checkpoint is complete.
	errNeedsCheckpoint = errors.New("the next increment waits for a checkpoint")
	// errStartOver means that the database's record of the archive has been put right, and the round must begin again.
	errStartOver = errors.New("the round must begin again")
)

// maxStarts bounds how often one round begins. Each reason to begin again can arise only once in a sound bucket.
const maxStarts = 5

// round brings the archive up to date, with at most one increment.
func (t *term) round(ctx context.Context) (err error) {
	for range maxStarts {
		if err = t.tryRound(ctx); !errors.Is(err, errStartOver) {
			break
		}
	}
	return err
}

func (t *term) tryRound(ctx context.Context) error {
	r, err := t.lease.Begin(ctx)
	if err != nil {
		return err
	}
	if r.Backlog > t.limits.backlog {
		return t.giveUp(ctx)
	}
	// This precedes the snapshot, because an increment may name a checkpoint only if its snapshot is newer than all of the rows there.
	complete, err := t.completeCheckpoint(ctx, r)
	if err != nil {
		return err
	}
	if r.Backlog == 0 && !r.NewEntries && !r.Requested && complete == nil {
		return t.lease.Finish(ctx, r)
	}
	if err := t.checkNewest(ctx, r.Progress); err != nil {
		return err
	}
	changes, err := t.readChanges(ctx, r)
	if err != nil {
		return err
	}
	changes.Checkpoint = complete
	return t.write(ctx, r, changes)
}

// readChanges reads the round's changes, or gives them up if they are too many.
func (t *term) readChanges(ctx context.Context, r snapshot.Round) (*snapshot.Changes, error) {
	changes, err := t.lease.Changes(ctx, r, t.limits.incrementBytes)
	// Postgres has just begun the round, so if it keeps failing to read a large backlog, the backlog's size is the likely cause.
	// Waiting would only add to that.
	unreadable := err != nil && t.readFailed && r.Backlog > t.limits.largeBacklog
	t.readFailed = err != nil
	if unreadable || errors.Is(err, archive.ErrTooLarge) {
		return nil, t.giveUp(ctx)
	}
	return changes, err
}

// write stores an increment, and records that in the database.
func (t *term) write(ctx context.Context, r snapshot.Round, changes *snapshot.Changes) error {
	body, err := changes.Encode()
	if err != nil {
		return err
	}
	if err := t.lease.Attempt(ctx, changes.Header); err != nil {
		return err
	}
	if changes.Checkpoint != nil {
		t.checkpoint.offered = true
	}
	t.pace.Reserve()
	began := time.Now()
	err = t.create(ctx, changes.Key(), body, r.Frees)
	if err == nil && !t.trusts() {
		// The write took so long that its key may have been taken, and freed again, in the meantime.
		written := r.Progress
		written.Number, written.ID, written.Broken = changes.Number, changes.ID, false
		err = t.checkNewest(ctx, written)
	}
	if err == nil {
		err = t.lease.Confirm(ctx, r, changes)
	}
	if err != nil {
		t.knownAt = time.Time{}
		if errors.Is(err, bucket.ErrExists) {
			return fmt.Errorf("%w: %w", errStartOver, err)
		}
		return err
	}
	t.knownAt, t.newest = began, changes.Number
	t.unvacuumed += r.Backlog
	if changes.Checkpoint != nil {
		t.checkpoint = nil
		t.forgetSurvey()
	} else if t.backlog != nil {
		t.backlog.Increments++
		t.backlog.IncrementBytes += int64(len(body))
	}
	return nil
}

// create stores an object. If a deletion waits for it, it may take the room that was kept for freeing a full bucket.
func (t *term) create(ctx context.Context, key string, body []byte, frees bool) error {
	if !frees || t.cfg.MakeRoom == nil {
		return t.cfg.Bucket.Create(ctx, key, body)
	}
	var taken error
	err := t.cfg.MakeRoom(ctx, func() error {
		err := t.cfg.Bucket.Create(ctx, key, body)
		if errors.Is(err, bucket.ErrExists) {
			taken, err = err, nil // More room would not help.
		}
		return err
	})
	return errors.Join(err, taken)
}

// trusts reports whether the newest increment was seen so lately that no later one can have been deleted. It asks both clocks,
// because the monotonic one may stand still while a machine is suspended.
func (t *term) trusts() bool {
	return max(time.Since(t.knownAt), time.Since(t.knownAt.Round(0))) < t.limits.trust
}

// checkNewest makes sure that the increment which the database has recorded is the archive's newest. Without this, a database that
// is far behind would find the next key free, because old increments are deleted.
func (t *term) checkNewest(ctx context.Context, p snapshot.Progress) error {
	if t.trusts() {
		return nil
	}
	began := time.Now()
	newest, err := findNewest(ctx, t.cfg.Bucket)
	if err != nil {
		return err
	}
	switch judge(p, newest) {
	case expected:
		t.knownAt = began
		return nil
	case unconfirmed:
		err = t.lease.Adopt(ctx, newest.Number, newest.ID, false)
	case lost:
		t.log.Warn("the archive's newest increment is missing or damaged, so a new checkpoint is written", "key", p.Number.Key())
		err = t.lease.Adopt(ctx, p.Number, 0, true)
	case superseded:
		err = t.lease.Adopt(ctx, newest.Number, newest.ID, true)
	case foreign:
		if err := t.lease.MarkBehind(ctx); err != nil {
			return err
		}
		return ErrBehind
	}
	if err != nil {
		return err
	}
	t.knownAt = began
	t.dropCheckpoint(ctx)
	t.forgetSurvey()
	return errStartOver
}

// giveUp discards changes that are too many for one increment. That keeps them from filling Postgres while the bucket is down.
func (t *term) giveUp(ctx context.Context) error {
	t.log.Warn("more has changed than an increment can hold, so the archive will go on with a new checkpoint")
	t.dropCheckpoint(ctx)
	t.readFailed = false
	if err := t.lease.GiveUp(ctx); err != nil {
		return err
	}
	return errStartOver
}
