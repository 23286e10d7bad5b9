package reader

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// A Waiter tells Await whether a fetch has enough to be answered.
type Waiter interface {
	// Satisfied reports whether the views, which may be stale, hold enough for the fetch.
	Satisfied() bool
	// ToConfirm returns the partitions that Postgres must confirm before the fetch is answered.
	ToConfirm() []ledger.Partition
	// StillSatisfied is Satisfied, asked again once Postgres has confirmed those partitions.
	StillSatisfied(confirmed []journal.LogState) bool
	// Changed returns a channel that is ready when Satisfied may have a different answer.
	Changed() <-chan struct{}
}

// Await waits until w is satisfied or the fetch's MaxWait is over, and returns the confirmed logs of w's partitions.
//
// Stale views may end the wait, but the answer always comes from a refresh that began after the fetch arrived.
// An idle fetch needs no refresh of its own for that, because the regular poll has made one by the end of its wait.
func (r *Reader) Await(ctx context.Context, f Fetch, w Waiter) ([]journal.LogState, error) {
	deadline := f.Arrived.Add(f.MaxWait)
	expired := func() bool { return !time.Now().Before(deadline) }
	for {
		if w.Satisfied() || expired() {
			logs, err := r.Logs(ctx, w.ToConfirm(), f.Arrived)
			if err != nil || w.StillSatisfied(logs) || expired() {
				return logs, err
			}
		}
		select {
		case <-w.Changed():
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitWants is Await for a fetch that lists all of its partitions. It returns one log for each Want.
func (r *Reader) awaitWants(ctx context.Context, f Fetch) ([]journal.LogState, error) {
	w := &wantsWaiter{reader: r, fetch: f, partitions: make([]ledger.Partition, len(f.Wants))}
	for i, want := range f.Wants {
		w.partitions[i] = want.Partition
	}
	defer w.close()
	return r.Await(ctx, f, w)
}

// A wantsWaiter is the Waiter for the Wants of one fetch.
type wantsWaiter struct {
	reader     *Reader
	fetch      Fetch
	partitions []ledger.Partition
	watch      *journal.Watch // Nil until the fetch has to wait, so that a fetch that is answered at once pays for no watch.
}

// overdue reports whether the fetch will be answered whatever the logs hold, which makes counting their bytes a waste.
func (w *wantsWaiter) overdue() bool { return time.Since(w.fetch.Arrived) >= w.fetch.MaxWait }

func (w *wantsWaiter) Satisfied() bool {
	return w.overdue() || w.fetch.SatisfiedBy(w.reader.cfg.Views.Logs(w.partitions))
}

func (w *wantsWaiter) ToConfirm() []ledger.Partition { return w.partitions }

func (w *wantsWaiter) StillSatisfied(confirmed []journal.LogState) bool {
	return w.overdue() || w.fetch.SatisfiedBy(confirmed)
}

func (w *wantsWaiter) Changed() <-chan struct{} {
	if w.watch != nil {
		return w.watch.Changed()
	}
	w.watch = w.reader.cfg.Views.Watch(w.partitions)
	// Records may have come before the watch began, so have Await check again at once.
	now := make(chan struct{})
	close(now)
	return now
}

func (w *wantsWaiter) close() {
	if w.watch != nil {
		w.watch.Close()
	}
}
