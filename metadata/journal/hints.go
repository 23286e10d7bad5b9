package journal

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// watchMemory is how long a shard still counts as watched after a fetch has stopped waiting on it. It covers the time between one
// fetch of a consumer and its next.
const watchMemory = 2 * time.Second

func (vs *Views) noteAppends(shards ledger.ShardSet) {
	if shards != 0 {
		vs.appended.Or(uint64(shards))
		notify(vs.appending)
	}
}

// NextAppends waits until this process has appended to any shard, and returns all the shards that it has appended to since the last
// call.
func (vs *Views) NextAppends(ctx context.Context) (ledger.ShardSet, error) {
	select {
	case <-vs.appending:
		return ledger.ShardSet(vs.appended.Swap(0)), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// Hint tells the views that another process has appended to some shards. If a fetch may be waiting on one of them, the views refresh
// without waiting for the next poll. It returns the shards that are being watched, for which this process wants further hints.
func (vs *Views) Hint(appended ledger.ShardSet) (watched ledger.ShardSet) {
	since := time.Now().Add(-watchMemory)
	for id := range ledger.Shard(ledger.Shards) {
		sh := &vs.shards[id]
		sh.mu.Lock()
		if len(sh.waiters) > 0 || sh.watched.After(since) {
			watched = watched.With(id)
		}
		sh.mu.Unlock()
	}
	if appended&watched != 0 {
		notify(vs.refreshWanted)
	}
	return watched
}
