package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// maxBalances bounds the segments that one pass keeps count of. A compactor that keeps up leaves far fewer unmerged.
const maxBalances = 1 << 20

type balance struct{ recorded, found int64 }

// checkLiveBytes checks the count of live bytes that Postgres keeps for each segment that waits to be merged. Too low a count would
// make the compactor delete records. No index leads from such a segment to its slices, so all unmerged slices are scanned and
// added up.
func (c *checker) checkLiveBytes(ctx context.Context) error {
	c.Progress.Begin("adding up live bytes", -1)
	return c.balanceShare(ctx, 0, 1)
}

// balanceShare checks the segments whose hash, modulo shares, equals share. If there are more than maxBalances of them, it splits
// the share in two and checks each half in a pass of its own.
func (c *checker) balanceShare(ctx context.Context, share, shares uint64) error {
	balances := map[segment.ID]balance{}
	overflowed := false
	add := func(id segment.ID, recorded, found int64) {
		if (uint64(id.Writer)+uint64(id.Number))%shares != share {
			return
		}
		if overflowed = overflowed || len(balances) == maxBalances; !overflowed {
			b := balances[id]
			balances[id] = balance{b.recorded + recorded, b.found + found}
		}
	}
	err := c.Store.Reports.ScanUnmerged(ctx, func(id segment.ID, bytes int64) { add(id, bytes, 0) }, func(s ledger.Slice) {
		if s.InSegment() {
			add(s.Segment, 0, s.Length)
		}
	})
	if err != nil {
		return err
	}
	if overflowed {
		balances = nil
		if err := c.balanceShare(ctx, share, 2*shares); err != nil {
			return err
		}
		return c.balanceShare(ctx, share+shares, 2*shares)
	}
	c.advance(int64(len(balances)))
	maps.DeleteFunc(balances, func(_ segment.ID, b balance) bool { return b.recorded == b.found })
	for _, id := range slices.SortedFunc(maps.Keys(balances), segment.ID.Compare) {
		c.blameLiveBytes(id, balances[id].recorded, balances[id].found)
	}
	return nil
}

func (c *checker) blameLiveBytes(id segment.ID, recorded, found int64) {
	c.blameObject(id, fmt.Sprintf("Postgres counts %d live bytes in it, and its slices have %d", recorded, found))
}
