package compactor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

const (
	// partitionsPerQuery bounds the partitions that one statement asks about.
	partitionsPerQuery = 2048

	mergeTask = "merge"
)

// merge does one round of merges on the oldest unmerged rows, if they have waited long enough or are enough to fill a round.
// It reports whether they filled the round, in which case more may be waiting.
func (c *compactor) merge(ctx context.Context) (full bool, err error) {
	rows, full, err := c.dueRows(ctx)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	slices.SortFunc(rows, func(a, b ledger.Row) int {
		return cmp.Or(cmp.Compare(a.Partition.ID, b.Partition.ID), cmp.Compare(a.End(), b.End()))
	})
	if rows, err = c.leaveInPlace(ctx, rows); err != nil {
		return false, err
	}
	merges, err := c.planMerges(ctx, rows)
	if err != nil {
		return false, err
	}
	makesRoom, err := c.mergeMakesRoom(ctx, rows)
	if err != nil {
		return false, err
	}
	return full, c.carryOut(ctx, output{work: merging, makesRoom: makesRoom}, merges)
}

// dueRows returns the rows for a round of merges, or none if no round is due.
func (c *compactor) dueRows(ctx context.Context) (rows []ledger.Row, full bool, err error) {
	now, err := c.store.Now(ctx)
	if err != nil {
		return nil, false, err
	}
	ageOf := func(commit int64) time.Duration { return time.Duration(now-commit) * time.Millisecond }
	b, err := c.store.Compaction.Backlog(ctx, *c.shards.Load(), c.sizes.roundRows)
	if err != nil {
		return nil, false, err
	}
	if b.Rows > 0 {
		if age := ageOf(b.Oldest); age < c.cfg.wait(mergeWait) && !c.sizes.fillRound(b.Bytes, b.Rows+b.Slices) {
			c.metrics.backlog.since(time.Now().Add(-age))
			return nil, false, nil
		}
		// A segment can stay in place only if the round sees all its slices, and gateways fold each shard at a time of its own.
		c.fold(ctx, 0)
		if rows, full, err = c.oldestRows(ctx); err != nil {
			return nil, false, err
		}
	}
	if len(rows) == 0 {
		// Nothing waits now, but slices may arrive at any time. So let the gauge start to rise if the next call of merge is overdue.
		c.metrics.backlog.since(time.Now().Add(2 * c.turn))
		return nil, false, nil
	}
	age := ageOf(rows[0].Slices[0].CommittedAt)
	c.metrics.backlog.since(time.Now().Add(-age))
	if age < c.cfg.wait(mergeWait) && !full {
		return nil, false, nil
	}
	return rows, full, nil
}

func (s sizes) fillRound(bytes int64, rowsAndSlices int) bool {
	return bytes >= s.roundBytes || rowsAndSlices >= s.roundRows
}

// oldestRows returns up to a round of the unmerged rows that can be merged now, oldest first.
func (c *compactor) oldestRows(ctx context.Context) (rows []ledger.Row, full bool, err error) {
	spooled, err := c.store.Segments.Spooled(ctx, 0)
	if err != nil {
		return nil, false, err
	}
	unstored := map[segment.ID]bool{}
	for _, s := range spooled {
		unstored[s.ID] = true
	}
	var bytes int64
	var count int
	err = c.store.Compaction.UnmergedRows(ctx, *c.shards.Load(), func(row ledger.Row) bool {
		waits := slices.ContainsFunc(row.Slices, func(s ledger.Slice) bool { return unstored[s.Segment] })
		if _, known := c.homes.of[row.Partition.ID]; !known || waits || c.shuns(rowKey(row)) {
			return true
		}
		rows, bytes, count = append(rows, row), bytes+row.Bytes(), count+1+len(row.Slices)
		full = c.sizes.fillRound(bytes, count)
		return !full
	})
	return rows, full, err
}

// mergeMakesRoom reports whether a merge may spend the bucket's reserve. It may if the last merge failed, as it would in a full bucket,
// and if the rows' segments hold more dead bytes than the rows have live ones. Any other merge would free little,
// and gateways would take the room that the reserve had kept.
func (c *compactor) mergeMakesRoom(ctx context.Context, rows []ledger.Row) (bool, error) {
	if _, failed := c.failureOf(mergeTask); !failed {
		return false, nil
	}
	var live int64
	for _, row := range rows {
		live += row.Bytes()
	}
	dead, err := c.store.Compaction.DeadBytesBeside(ctx, rows)
	return dead > live, err
}

// planMerges turns unmerged rows, sorted by partition and offset, into jobs. It first looks up the small merged rows that precede
// them, which a job may take in too. It does so for up to partitionsPerQuery partitions at a time.
func (c *compactor) planMerges(ctx context.Context, rows []ledger.Row) (jobs []job, err error) {
	for len(rows) > 0 {
		var starts []journal.PartitionOffset
		n := 0
		for ; n < len(rows); n++ {
			if n > 0 && rows[n].Partition == rows[n-1].Partition {
				continue
			}
			if len(starts) == partitionsPerQuery {
				break
			}
			starts = append(starts, journal.PartitionOffset{Partition: rows[n].Partition.ID, Offset: rows[n].Start()})
		}
		before, err := c.store.Compaction.DirtyRowsBefore(ctx, starts, plan.MaxSmallRows)
		if err != nil {
			return nil, err
		}
		before = slices.DeleteFunc(before, func(row ledger.Row) bool {
			return row.Tier == 0 || c.shuns(rowKey(row)) || c.beingCleaned(row.Partition.ID)
		})
		for _, m := range plan.Merges(append(before, rows[:n]...), c.sizes.fullSlice) {
			jobs = append(jobs, job{Merge: slices.Clone(m), tier: m.Tier() + 1})
		}
		rows = rows[n:]
	}
	return jobs, nil
}
