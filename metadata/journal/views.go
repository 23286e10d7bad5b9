package journal

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/recent"
)

// Views is this process's live copy of the shards' journals and of the topics. It follows Postgres while KeepRefreshing runs.
type Views struct {
	pool    *pg.Pool
	metrics metrics
	catalog catalog
	shards  [ledger.Shards]shard

	transactionRows recent.Map[string, transactionRow] // As this process's own transactions last left them.
	contentionTerm  time.Duration

	refreshing    sync.Mutex // Keeps a refresh that read an earlier incarnation from being applied after a Reload.
	refreshWanted chan struct{}
	refreshed     pg.Broadcast
	contact       atomic.Pointer[contact] // Nil until the first refresh of KeepRefreshing has ended.
	appended      atomic.Uint64           // The ShardSet that this process has appended to since NextAppends last returned.
	appending     chan struct{}
	// forgottenThrough is the highest producer id whose state a partition may have lost.
	forgottenThrough atomic.Int64
}

// NewViews returns views that are empty until the first Refresh. It registers all of the package's metrics, unless r is nil.
func NewViews(pool *pg.Pool, r prometheus.Registerer) *Views {
	return &Views{
		pool: pool, metrics: newMetrics(r), contentionTerm: contentionTerm,
		refreshWanted: make(chan struct{}, 1), appending: make(chan struct{}, 1),
	}
}

// A LogState is a partition as this process knows it.
type LogState struct {
	ledger.Log
	// Err is ErrNotFound if the partition does not exist, and ErrUnavailable if its shard is stopped or not loaded.
	Err error

	confirmed time.Time
}

// Logs returns the partitions as the views hold them, however stale that is.
func (vs *Views) Logs(partitions []ledger.Partition) []LogState {
	now := time.Now()
	logs := make([]LogState, len(partitions))
	for i, p := range partitions {
		l, sh := &logs[i], &vs.shards[p.Shard]
		sh.mu.Lock()
		sh.used, l.confirmed = now, sh.confirmed
		var exists bool
		if sh.view == nil {
			l.Err = pg.ErrUnavailable
			if sh.isStopped() {
				l.confirmed = now
			}
		} else if l.Log, exists = sh.view.Log(p.ID); !exists {
			l.Err = pg.ErrNotFound
		}
		sh.mu.Unlock()
	}
	return logs
}

// ConfirmedLogs returns the partitions as of a read of Postgres that began after since. It waits for a refresh if it must. A log
// that it returns is called confirmed.
func (vs *Views) ConfirmedLogs(ctx context.Context, partitions []ledger.Partition, since time.Time) ([]LogState, error) {
	var logs []LogState
	err := vs.refreshUntil(ctx, func() bool {
		logs = vs.Logs(partitions)
		for i := range logs {
			if !logs[i].confirmed.After(since) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return logs, nil
}
