package compactor

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

// enforce applies retention to every partition of this compactor's shards, and returns those that are due for key compaction.
func (c *compactor) enforce(ctx context.Context) (dirty []dirtyLog, _ error) {
	var ragged []journal.PartitionOffset
	var stored, kept int64
	var failed error // A failure in one shard must not stop retention in the others.
	turnBegan := time.Now()
	for _, shard := range *c.shards.Load() {
		if time.Since(turnBegan) >= c.turn {
			c.reshape(ctx)
			turnBegan = time.Now()
		}
		standings, now, err := c.expire(ctx, shard)
		if errors.Is(err, metadata.ErrUnavailable) || ctx.Err() != nil {
			return nil, err
		}
		for _, st := range standings {
			stored += st.Bytes
			if c.homes.kept(st.Partition.ID) {
				kept += st.Bytes
			}
			if st.FirstTier > 0 && st.FirstStart < st.Start && st.Start < st.FirstEnd && !c.beingCleaned(st.Partition.ID) {
				ragged = append(ragged, journal.PartitionOffset{Partition: st.Partition.ID, Offset: st.Start})
			}
		}
		due, dirtErr := c.findDirty(ctx, shard, standings, now)
		dirty, failed = append(dirty, due...), errors.Join(failed, err, dirtErr)
	}
	c.stored.Store(stored)
	c.metrics.kept.Set(float64(kept))
	c.noteDirty(dirty)
	return dirty, errors.Join(failed, c.cutRagged(ctx, ragged))
}

// cutRagged rewrites each merged slice that has its partition's start inside it, and leaves out the batches before that start.
// It takes as many bytes as one round of merges would, and leaves the rest to the next survey.
func (c *compactor) cutRagged(ctx context.Context, starts []journal.PartitionOffset) error {
	if len(starts) == 0 {
		return nil
	}
	from := map[ledger.PartitionID]ledger.Offset{}
	for _, start := range starts {
		from[start.Partition] = start.Offset
	}
	rows, err := c.store.Compaction.RowsAfter(ctx, starts, 1)
	if err != nil {
		return err
	}
	var jobs []job
	var bytes int64
	for _, row := range rows {
		if _, known := c.homes.of[row.Partition.ID]; known && row.Tier > 0 && !c.shuns(rowKey(row)) && bytes < c.sizes.roundBytes {
			bytes += row.Bytes()
			jobs = append(jobs, job{Merge: plan.Merge{row}, tier: row.Tier, from: from[row.Partition.ID]})
		}
	}
	return c.carryOut(ctx, output{work: rewriting}, jobs)
}
