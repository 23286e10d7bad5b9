package compactor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

// maxShunned bounds the shunned rows. On reaching it the compactor forgets them all, which only means that they are tried again sooner.
const maxShunned = 1 << 20

// shunned holds the rows that could not be read. Tasks skip them for a while, so that they do not hold up the other rows.
type shunned struct {
	mu    sync.Mutex
	until map[journal.PartitionOffset]time.Time
}

// rowKey identifies a row by its partition and its end offset.
func rowKey(row ledger.Row) journal.PartitionOffset {
	return journal.PartitionOffset{Partition: row.Partition.ID, Offset: row.End()}
}

// wholePartition returns the key under which key compaction shuns all of a partition.
func wholePartition(p ledger.Partition) journal.PartitionOffset {
	return journal.PartitionOffset{Partition: p.ID, Offset: ledger.NoOffset}
}

func (c *compactor) shun(key journal.PartitionOffset) {
	s := &c.shunned
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil || len(s.until) >= maxShunned {
		s.until = map[journal.PartitionOffset]time.Time{}
	}
	s.until[key] = time.Now().Add(c.cfg.wait(retryWait))
}

func (c *compactor) shuns(key journal.PartitionOffset) bool {
	s := &c.shunned
	s.mu.Lock()
	defer s.mu.Unlock()
	until, found := s.until[key]
	if found && time.Now().After(until) {
		delete(s.until, key)
		return false
	}
	return found
}

// report logs and counts the segments that could not be read. It leaves out those that no slice refers to any more,
// because another compactor may have merged and deleted them meanwhile.
func (c *compactor) report(ctx context.Context, damage map[segment.ID]error) error {
	if len(damage) == 0 {
		return nil
	}
	live, err := c.store.Compaction.LiveSegments(ctx, slices.Collect(maps.Keys(damage)))
	for _, id := range live {
		c.metrics.damaged.Inc()
		c.log.Error("a segment is damaged; what refers to it is left as it is", "key", id.Key(), "err", damage[id])
	}
	return err
}
