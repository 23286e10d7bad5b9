package compactor

import (
	"context"
	"errors"
	"sync"

	"github.com/silt/silt/internal/cluster"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/plan"
	"github.com/silt/silt/metadata"
)

// enforce applies the topics' policies to every partition of this compactor's shards.
func (c *compactor) enforce(ctx context.Context) error {
	binding, err := c.store.Binding(ctx)
	if err != nil {
		return err
	}
	if c.metrics.stopped.Set(0); binding.DeletionStopped {
		c.metrics.stopped.Set(1)
		return nil
	}
	// A restored database may hold configs that have since been changed, and under a running compactor only
	// the bucket tells of it. That is asked once there is something to drop, so an idle cluster never asks.
	c.mayDrop = sync.OnceValue(func() error { return cluster.CheckDeletion(ctx, c.store, c.bucket) })
	var ragged []metadata.Place
	var dirty []dirtyLog
	var stored int64
	var failed error // One shard's failure must not keep the others' records.
	for _, shard := range *c.shards.Load() {
		standings, now, err := c.expire(ctx, shard)
		if errors.Is(err, metadata.ErrUnavailable) || ctx.Err() != nil {
			return err
		}
		for _, st := range standings {
			stored += st.Bytes
			if st.FirstTier > 0 && st.FirstStart < st.Start && st.Start < st.FirstEnd {
				ragged = append(ragged, metadata.Place{Partition: st.Partition.ID, Offset: st.Start})
			}
		}
		due, dirtErr := c.findDirty(ctx, shard, standings, now)
		dirty, failed = append(dirty, due...), errors.Join(failed, err, dirtErr)
	}
	c.stored.Store(stored)
	return errors.Join(failed, c.cutRagged(ctx, ragged), c.cleanAll(ctx, dirty))
}

// cutRagged rewrites the merged slices that hold their partitions' starts, without the batches before those.
func (c *compactor) cutRagged(ctx context.Context, starts []metadata.Place) error {
	if len(starts) == 0 {
		return nil
	}
	from := map[ledger.PartitionID]ledger.Offset{}
	for _, start := range starts {
		from[start.Partition] = start.Offset
	}
	rows, err := c.store.RowsAfter(ctx, starts, 1)
	if err != nil {
		return err
	}
	var jobs []job
	for _, row := range rows {
		if _, known := c.homes.of[row.Partition.ID]; known && row.Tier > 0 && !c.shuns(placeOf(row)) {
			jobs = append(jobs, job{Merge: plan.Merge{row}, tier: row.Tier, from: from[row.Partition.ID]})
		}
	}
	return c.carryOut(ctx, output{work: rewriting}, jobs)
}
