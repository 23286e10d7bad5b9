package compactor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

// maxShunned rows are remembered at most. At that all are forgotten, which only has them tried again sooner.
const maxShunned = 1 << 20

// shunned is the rows that are left alone for a while because they could not be read, so that the others get their turn.
type shunned struct {
	mu    sync.Mutex
	until map[metadata.Place]time.Time
}

func placeOf(row ledger.Row) metadata.Place {
	return metadata.Place{Partition: row.Partition.ID, Offset: row.End()}
}

// wholePartition is the place under which key compaction shuns a partition.
func wholePartition(p ledger.Partition) metadata.Place {
	return metadata.Place{Partition: p.ID, Offset: ledger.NoOffset}
}

func (c *compactor) shun(place metadata.Place) {
	s := &c.shunned
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil || len(s.until) >= maxShunned {
		s.until = map[metadata.Place]time.Time{}
	}
	s.until[place] = time.Now().Add(c.cfg.wait(retryWait))
}

func (c *compactor) shuns(place metadata.Place) bool {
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
	live, err := c.store.LiveSegments(ctx, slices.Collect(maps.Keys(damage)))
	for _, id := range live {
		c.metrics.damaged.Inc()
		c.log.Error("a segment is damaged; what refers to it is left as it is", "key", id.Key(), "err", damage[id])
	}
	return err
}
