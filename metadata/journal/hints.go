package journal

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// watchMemory bridges the time between one fetch of a consumer and its next.
const watchMemory = 2 * time.Second

func (vs *Views) noteAppends(shards ledger.ShardSet) {
	if shards != 0 {
		vs.appended.Or(uint64(shards))
		notify(vs.appending)
	}
}

// NextAppends waits until this process has appended to some shards, and returns all those since the last call.
func (vs *Views) NextAppends(ctx context.Context) (ledger.ShardSet, error) {
	select {
	case <-vs.appending:
		return ledger.ShardSet(vs.appended.Swap(0)), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// Hint says that another process has appended to some shards. If a fetch may be waiting on one, the store looks
// without waiting for its poll. It returns the shards of which it wants to be told.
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
