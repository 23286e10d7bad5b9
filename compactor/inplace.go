package compactor

import (
	"context"
	"maps"
	"slices"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/compaction"
	"github.com/silt/silt/metadata/segments"
)

// leaveInPlace indexes the slices of the segments that need no merge where they are, and returns the rows that are to be merged now.
// rows are unmerged, and sorted by partition and offset.
//
// One transaction replaces every row that has a slice in such a segment, and fails if any of them is gone. So a segment that stays
// has no dead bytes then, and whatever makes some later also sets a time for its rewrite.
func (c *compactor) leaveInPlace(ctx context.Context, rows []ledger.Row) (toMerge []ledger.Row, _ error) {
	settings := func(id ledger.PartitionID) topicconfig.Settings { return c.homes.of[id].topic.Settings }
	tallies := plan.TallyLarge(rows, c.sizes.largeSlice, settings)
	if len(tallies) == 0 {
		return rows, nil
	}
	if may, err := c.store.Compaction.MayLeaveInPlace(ctx); err != nil || !may {
		return rows, err
	}
	known, err := c.store.Segments.Describe(ctx, slices.Collect(maps.Keys(tallies))...)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(known, func(id segment.ID, s segments.Segment) bool {
		return s.State != segments.Stored || tallies[id] != plan.Tally{SliceBytes: s.LiveBytes, SegmentBytes: s.Bytes}
	})
	if len(known) == 0 {
		return rows, nil
	}
	stay := plan.LeaveInPlace(rows, func(id segment.ID) bool { return known[id].State == segments.Stored })
	if err := c.store.Compaction.Replace(ctx, compaction.Replacement{Old: stay.Old, New: stay.New}); err != nil {
		return nil, err
	}
	for _, s := range known {
		c.metrics.left.Add(float64(s.LiveBytes))
	}
	return stay.ToMerge, nil
}

// noteFirstStamps records the first batch's stamp in each row that was left in place without it. Retention then need not load
// the row again until that batch has expired.
func (c *compactor) noteFirstStamps(ctx context.Context, all []loaded) error {
	var r compaction.Replacement
	for _, l := range all {
		if row := l.Row; !l.damaged && row.InPlace() && row.FirstStamp == ledger.UnknownStamp {
			row.FirstStamp = row.Slices[0].StampOf(l.batches[0])
			r.Old, r.New = append(r.Old, l.Row), append(r.New, row)
		}
	}
	if len(r.Old) == 0 {
		return nil
	}
	return c.store.Compaction.Replace(ctx, r)
}
