package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/reports"
)

// One read of the index covers up to partitionsAtOnce partitions, and returns up to rowsAtOnce rows for all of them together.
const (
	partitionsAtOnce = 256
	rowsAtOnce       = 1024
)

// checkLogs walks every partition from its start to the head that it had when its shard's journal was read.
func (c *checker) checkLogs(ctx context.Context) error {
	total, err := c.Store.Reports.IndexedBytes(ctx)
	if err != nil {
		return err
	}
	c.Progress.Begin("checking partitions", total)
	for shard := range ledger.Shard(ledger.Shards) {
		// j.Heads are the heads as of the last fold. The journal has the slices after them, so the index is checked only up to
		// them, even if more is folded meanwhile.
		j, err := c.Store.Reports.Journal(ctx, shard)
		if err != nil {
			return err
		}
		if err := c.checkJournal(ctx, shard, j); err != nil {
			return err
		}
		for ids := range slices.Chunk(slices.Sorted(maps.Keys(j.Heads)), partitionsAtOnce) {
			if err := c.checkIndex(ctx, shard, ids, j.Heads); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *checker) checkJournal(ctx context.Context, shard ledger.Shard, j reports.Journal) error {
	for _, fault := range j.Faults {
		if c.admit(&c.ofOffsets) {
			c.say("the journal of shard %d: %v", shard, fault)
		}
	}
	var all []located
	journaled := map[ledger.PartitionID]bool{}
	for _, e := range j.Entries {
		for _, id := range e.Created {
			journaled[id] = true
		}
	}
	for _, l := range ledger.Fold(j.Entries).Logs {
		if l.Deleted {
			continue
		}
		next := j.Heads[l.Partition]
		for _, s := range l.Slices {
			c.checkSeam(ctx, l.Partition, next, s.Start)
			all, next = append(all, located{l.Partition, s}), s.End
		}
	}
	for _, id := range j.Partitions {
		c.report.Partitions++
		if _, folded := j.Heads[id]; !folded && !journaled[id] {
			c.blamePartition(ctx, id, "it has no log")
		}
	}
	return c.checkSlices(ctx, all, j.Segments)
}

// checkSeam reports a gap or an overlap between the end of one slice or row and the start of what follows it.
func (c *checker) checkSeam(ctx context.Context, id ledger.PartitionID, end, start ledger.Offset) {
	if start > end {
		c.blameOffsets(ctx, id, end, start, "no slice holds them")
	} else if start < end {
		c.blameOffsets(ctx, id, start, end, "two slices hold them")
	}
}

func (c *checker) checkIndex(ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, until map[ledger.PartitionID]ledger.Offset) error {
	cursors := make([]journal.PartitionOffset, len(ids))
	for i, id := range ids {
		cursors[i].Partition = id
	}
	for len(cursors) > 0 {
		// Each read begins with the last row of the read before, so that the rows on both sides of every seam come from one
		// snapshot.
		limit := rowsAtOnce / len(cursors)
		asked := map[ledger.PartitionID]ledger.Offset{}
		for i, p := range cursors {
			asked[p.Partition], cursors[i].Offset = p.Offset, max(p.Offset-1, 0)
		}
		stretches, segments, err := c.Store.Reports.Stretches(ctx, shard, cursors, limit)
		if err != nil {
			return err
		}
		var all []located
		cursors = nil
		for _, st := range stretches {
			next := c.checkSeams(ctx, st, asked[st.Partition], len(st.Rows) < limit)
			for _, row := range st.Rows {
				for _, s := range row.Slices {
					if s.End > max(st.From, asked[st.Partition]) && s.Start < until[st.Partition] {
						all = append(all, located{st.Partition, s})
					}
				}
			}
			if len(st.Rows) == limit && next <= until[st.Partition] {
				cursors = append(cursors, journal.PartitionOffset{Partition: st.Partition, Offset: next})
			}
		}
		if err := c.checkSlices(ctx, all, segments); err != nil {
			return err
		}
	}
	return nil
}

// checkSeams checks that the rows of a stretch follow each other, and returns the offset at which they end. It skips rows that end
// at or before seen, which an earlier read has checked. If last is set, the rows must end at the head.
func (c *checker) checkSeams(ctx context.Context, st reports.Stretch, seen ledger.Offset, last bool) ledger.Offset {
	next := st.From
	for i, row := range st.Rows {
		if row.End > seen {
			// The first row may begin before st.From. The log's start can lie inside a row, and so can the end of the previous
			// read if the compactor has merged rows since.
			if i > 0 || row.Start > next {
				c.checkSeam(ctx, st.Partition, next, row.Start)
			}
			c.checkRow(ctx, st.Partition, row)
		}
		next = row.End
	}
	// Even with no rows, next is never rightly past the head: a new start is folded together with the slices before it.
	if last && next < st.Head {
		c.checkSeam(ctx, st.Partition, next, st.Head)
	} else if last && next > st.Head {
		c.blameOffsets(ctx, st.Partition, st.Head, next, "they lie past the head")
	}
	return next
}

func (c *checker) checkRow(ctx context.Context, id ledger.PartitionID, row reports.StoredRow) {
	if row.Fault != nil {
		c.blameOffsets(ctx, id, row.Start, row.End, fmt.Sprintf("their index row cannot be read: %v", row.Fault))
		return
	}
	next, sound := row.Start, true
	for _, s := range row.Slices {
		next, sound = s.End, sound && s.Start == next
	}
	if !sound || next != row.End {
		c.blameOffsets(ctx, id, row.Start, row.End, "the slices of their index row hold other offsets")
	}
}
