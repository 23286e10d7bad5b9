package archiver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/snapshot"
)

// errFailing ends a term whose rounds have failed for too long.
var errFailing = errors.New("the archiver keeps failing")

// A term is one process's time with the lease. Nothing that it knows is of use in another term.
type term struct {
	*Archiver
	lease *snapshot.Lease
	jobs  sync.WaitGroup
	pace  *rate.Limiter

	// knownAt is a time at which the database's newest increment was also the archive's. It is zero when that is in doubt.
	knownAt time.Time
	// newest is the last increment that was written in this term. Until there is one, the term does no upkeep, so that an idle
	// cluster makes no request.
	newest     archive.Number
	unvacuumed int64 // The changes whose notes were deleted since the last vacuum.
	readFailed bool  // The last attempt to read the changes has failed.

	checkpoint *checkpoint          // One that is being written, or that no increment names yet.
	survey     *job[archive.Survey] // One that is running.
	backlog    *archive.Backlog     // Nil until the archive has been surveyed.
	restUntil  time.Time            // After a failure, upkeep begins nothing before this time.
}

// lead takes the lease, and holds it while do runs. It fails with ErrConflict if another process has the lease.
func (a *Archiver) lead(ctx context.Context, do func(*term, context.Context) error) error {
	lease, err := a.store.Lease(ctx)
	if err != nil {
		return err
	}
	t := &term{Archiver: a, lease: lease, pace: rate.NewLimiter(a.limits.incrementRate, a.limits.incrementBurst)}
	holding, stop := context.WithCancelCause(ctx)
	t.jobs.Go(func() {
		for pause.For(holding, leases.RenewInterval) {
			if err := lease.Renew(holding); errors.Is(err, snapshot.ErrLeaseLost) {
				stop(err)
			}
		}
	})
	err = do(t, holding)
	if err != nil && holding.Err() != nil && !errors.Is(err, ErrBehind) {
		err = context.Cause(holding)
	}
	t.dropCheckpoint(ctx)
	stop(nil)
	t.jobs.Wait()
	_ = lease.Release(context.WithoutCancel(ctx)) // If this fails, the lease runs out.
	return err
}

// run makes rounds for as long as the lease is held and they succeed.
func (t *term) run(ctx context.Context) error {
	var lastRound, failingSince time.Time
	for wait := time.Duration(0); pause.For(ctx, wait); {
		wait = t.limits.poll
		t.upkeep(ctx)
		if left := t.limits.interval - time.Since(lastRound); left > 0 && (!failingSince.IsZero() || !t.urgent(ctx)) {
			wait = min(wait, left)
			continue
		}
		if t.pace.Tokens() < 1 {
			continue
		}
		lastRound = time.Now()
		switch err := t.round(ctx); {
		case errors.Is(err, errNeedsCheckpoint):
		case err == nil:
			failingSince = time.Time{}
			if t.failing.Swap(false) {
				t.log.Info("the archive is up to date again")
			}
		case ctx.Err() != nil, errors.Is(err, ErrBehind), errors.Is(err, snapshot.ErrLeaseLost), errors.Is(err, metadata.ErrClosed):
			return err
		case failingSince.IsZero():
			failingSince = lastRound
			if !t.failing.Swap(true) {
				t.log.Warn("cannot write the archive", "err", err)
			}
		case time.Since(failingSince) > t.limits.patience:
			return fmt.Errorf("%w: %w", errFailing, err)
		}
	}
	return ctx.Err()
}

// urgent reports whether the next round should come before its time.
func (t *term) urgent(ctx context.Context) bool {
	if t.checkpoint != nil && t.checkpoint.restarts {
		return t.checkpoint.scan.finished()
	}
	urgent, err := t.lease.Urgent(ctx)
	return urgent && err == nil
}

// flush makes rounds until one has finished.
func (t *term) flush(ctx context.Context) error {
	for {
		if err := t.round(ctx); !errors.Is(err, errNeedsCheckpoint) {
			return err
		}
		select {
		case <-t.checkpoint.scan.done:
		case <-time.After(t.limits.interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A job is work that goes on beside the rounds. Its result and error are set once it has finished.
type job[T any] struct {
	cancel context.CancelFunc
	done   chan struct{}
	result T
	err    error
}

func startJob[T any](ctx context.Context, t *term, do func(context.Context) (T, error)) *job[T] {
	ctx, cancel := context.WithCancel(ctx)
	j := &job[T]{cancel: cancel, done: make(chan struct{})}
	t.jobs.Go(func() {
		defer close(j.done)
		defer cancel()
		j.result, j.err = do(ctx)
	})
	return j
}

func (j *job[T]) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}
