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

// maxShunned rows are remembered at most. At that all are forgotten, which only has them tried again sooner.
const maxShunned = 1 << 20

// shunned is the rows that are left alone for a while because they could not be read, so that the others get their turn.
type shunned struct {
	mu    sync.Mutex
	until map[journal.PartitionOffset]time.Time
}

func placeOf(row ledger.Row) journal.PartitionOffset {
	return journal.PartitionOffset{Partition: row.Partition.ID, Offset: row.End()}
}

// wholePartition is the place under which key compaction shuns a partition.
func wholePartition(p ledger.Partition) journal.PartitionOffset {
	return journal.PartitionOffset{Partition: p.ID, Offset: ledger.NoOffset}
}

func (c *compactor) shun(place journal.PartitionOffset) {
	s := &c.shunned
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil || len(s.until) >= maxShunned {
		s.until = map[journal.PartitionOffset]time.Time{}
	}
	s.until[place] = time.Now().Add(c.cfg.wait(retryWait))
}

func (c *compactor) shuns(place journal.PartitionOffset) bool {
	s := &c.shunned
	s.mu.Lock()
	defer s.mu.Unlock()
	until, found := s.until[place]
	if found && time.Now().After(until) {
		delete(s.until, place)
		return false
	}
	return found
}

// report names the segments that could not be read, except those that another compactor has since merged away.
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
