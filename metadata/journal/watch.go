package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// A Watch tells of changes to some partitions, whichever gateway made them. One goroutine uses it at a time.
type Watch struct {
	views      *Views
	partitions map[ledger.PartitionID]ledger.Shard
	changed    chan struct{}

	mu      sync.Mutex // If a shard's mutex is needed too, it is taken first.
	changes map[ledger.PartitionID]struct{}
}

// Watch begins to watch partitions. The caller must Close the result.
func (vs *Views) Watch(partitions []ledger.Partition) *Watch {
	w := &Watch{views: vs, partitions: make(map[ledger.PartitionID]ledger.Shard, len(partitions)), changed: make(chan struct{}, 1)}
	for _, p := range partitions {
		w.Add(p)
	}
	return w
}

// Add watches one more partition.
func (w *Watch) Add(p ledger.Partition) {
	if _, watched := w.partitions[p.ID]; watched {
		return
	}
	w.partitions[p.ID] = p.Shard
	sh := &w.views.shards[p.Shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.waiters == nil {
		sh.waiters = map[ledger.PartitionID][]*Watch{}
	}
	sh.waiters[p.ID] = append(sh.waiters[p.ID], w)
}

// Remove stops watching a partition.
func (w *Watch) Remove(id ledger.PartitionID) { w.remove(id, time.Now()) }

func (w *Watch) remove(id ledger.PartitionID, now time.Time) {
	shard, watched := w.partitions[id]
	if !watched {
		return
	}
	delete(w.partitions, id)
	sh := &w.views.shards[shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.watched = now
	sh.waiters[id] = slices.DeleteFunc(sh.waiters[id], func(other *Watch) bool { return other == w })
	if len(sh.waiters[id]) == 0 {
		delete(sh.waiters, id)
	}
}

// Changed returns a channel that receives when a watched partition has grown, been trimmed or been deleted. Several changes may
// share one signal.
func (w *Watch) Changed() <-chan struct{} { return w.changed }

// Changes returns the partitions that may have changed since the last call. A change is recorded here no later than a view shows it.
func (w *Watch) Changes() (changes map[ledger.PartitionID]struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes, w.changes = w.changes, nil
	return changes
}

func (w *Watch) wake(id ledger.PartitionID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changes == nil {
		w.changes = map[ledger.PartitionID]struct{}{}
	}
	w.changes[id] = struct{}{}
	notify(w.changed)
}

// Close ends the watch.
func (w *Watch) Close() {
	now := time.Now()
	for id := range w.partitions {
		w.remove(id, now)
	}
}
