package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	// viewIdleTime is how long a view that nobody reads or writes is kept up to date.
	viewIdleTime = time.Minute
	// stoppedRetry is how long a shard whose journal could not be read is left alone.
	stoppedRetry = 5 * time.Second
)

// A shard is this process's live view of one journal, and the fetches that wait on it.
type shard struct {
	mu        sync.Mutex
	view      *ledger.View // Nil until it is loaded.
	confirmed time.Time    // When the latest read of Postgres that the view agrees with began.
	used      time.Time
	watched   time.Time // When a fetch last stopped waiting.
	stopped   error     // Why the journal cannot be read, if it cannot.
	stoppedAt time.Time
	turns     turns
	waiters   map[ledger.PartitionID][]*Watch
}

// A link is one row of the journal. A run of links starts with an entry that the view already has, so only that first link's tip is
// needed.
type link struct {
	tip   ledger.Tip
	entry *ledger.Entry
}

// extend applies those of the links that follow the view's tip, and wakes the fetches that wait on their partitions. Commits and
// refreshes race to bring the same entries, so the view may already be anywhere in the run, or past it. The caller holds the lock.
func (sh *shard) extend(run []link, mark ledger.Seq, began time.Time) error {
	if sh.view == nil {
		return nil
	}
	for i, l := range run[1:] {
		if sh.view.Tip() != run[i].tip {
			continue
		}
		if err := sh.view.Apply(l.tip, l.entry); err != nil {
			return err
		}
		for _, a := range l.entry.Appends {
			sh.wake(a.Partition)
		}
		for _, s := range l.entry.Starts {
			sh.wake(s.Partition)
		}
		for _, id := range slices.Concat(l.entry.Deleted, l.entry.Hidden) {
			sh.wake(id)
		}
	}
	if tip, newest := sh.view.Tip(), run[len(run)-1].tip; tip == newest || tip.Seq > newest.Seq {
		sh.view.Evict(mark)
		if began.After(sh.confirmed) {
			sh.confirmed = began
		}
	}
	return nil
}

// replace installs another view, or none if view is nil, and wakes every fetch that waits on the shard. The caller holds the lock.
func (sh *shard) replace(view *ledger.View) {
	sh.view, sh.confirmed, sh.stopped = view, time.Time{}, nil
	for id := range sh.waiters {
		sh.wake(id)
	}
}

// isStopped reports whether the journal was unreadable a moment ago. The caller holds the lock.
func (sh *shard) isStopped() bool {
	return sh.stopped != nil && time.Since(sh.stoppedAt) < stoppedRetry
}

// wanted reports whether the shard is in use, so that refreshes should cover it. If it is not, wanted frees its view.
func (sh *shard) wanted() bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if len(sh.waiters) == 0 && time.Since(sh.used) > viewIdleTime {
		sh.replace(nil)
		return false
	}
	return true
}

func (sh *shard) wake(id ledger.PartitionID) {
	for _, w := range sh.waiters[id] {
		w.wake(id)
	}
}

func (sh *shard) backlog() int {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.view == nil {
		return 0
	}
	return sh.view.Backlog()
}

// producer returns what the view holds of a producer. The caller holds the lock.
func (sh *shard) producer(key ledger.ProducerKey) (ledger.Producer, bool) {
	if sh.view == nil {
		return ledger.Producer{}, false
	}
	return sh.view.Producer(key)
}
