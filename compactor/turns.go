package compactor

import (
	"context"
	"fmt"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// All tasks that hold records in memory take turns on one goroutine. That bounds the memory,
// and keeps one task from replacing the rows that another has loaded.

// round does what is due, and reports whether there is more to merge.
func (c *compactor) round(ctx context.Context) (more bool) {
	dirty, ok := c.survey(ctx)
	if !ok {
		return false
	}
	if len(dirty) > 0 {
		c.tryCostly(ctx, "compact keys", func(ctx context.Context) error { return c.cleanAll(ctx, dirty) })
	}
	return c.reshape(ctx)
}

// survey catches up with Postgres, and enforces retention if that is due. If it does enforce retention,
// it also returns the partitions that are due for key compaction.
func (c *compactor) survey(ctx context.Context) (dirty []dirtyLog, ok bool) {
	if !c.try(ctx, "look at postgres", c.catchUp) {
		return nil, false
	}
	c.try(ctx, purgeTask, c.purge)
	c.tryCostly(ctx, "commit uploaded segments", c.commitAgain)
	if time.Since(c.surveyed) >= c.cfg.wait(surveyWait)-c.cfg.Interval/2 {
		c.try(ctx, "enforce topics' policies", func(ctx context.Context) (err error) {
			dirty, err = c.enforce(ctx)
			return err
		})
		c.surveyed = time.Now()
	}
	return dirty, true
}

// reshape rewrites the segments that are due, and then merges for at most one turn. It reports whether there is more to merge.
func (c *compactor) reshape(ctx context.Context) (more bool) {
	c.tryCostly(ctx, "rewrite segments", c.rewriteSparse)
	for began := time.Now(); ; {
		merged := c.tryCostly(ctx, mergeTask, func(ctx context.Context) (err error) {
			more, err = c.merge(ctx)
			return err
		})
		if !merged || !more || time.Since(began) >= c.turn {
			return merged && more
		}
	}
}

// beingCleaned reports whether key compaction is paused in the middle of a partition. Other tasks must then neither drop nor join
// that partition's merged rows. Otherwise a long pass in a busy partition would have to start over each time, and never finish.
func (c *compactor) beingCleaned(id ledger.PartitionID) bool {
	return c.paused != nil && c.paused.ID == id
}

func (cl *cleaner) turnIsOver() bool { return time.Since(cl.turnBegan) >= cl.turn }

// giveWay lets the other tasks run if the cleaner's turn is over. The caller must hold no loaded rows.
// It fails if the pass must not go on afterwards, because the topic's configs have changed
// or the partition now belongs to another compactor.
func (cl *cleaner) giveWay(ctx context.Context, l dirtyLog) error {
	if !cl.turnIsOver() {
		return nil
	}
	if err := cl.record(ctx); err != nil {
		return err
	}
	cl.paused = &l.Partition
	if _, ok := cl.survey(ctx); ok {
		cl.reshape(ctx)
	}
	cl.paused, cl.turnBegan = nil, time.Now()
	if h, known := cl.homes.of[l.Partition.ID]; !known || h.topic.Settings != l.policy.Settings || !cl.owns(l.Partition.Shard) {
		return fmt.Errorf("%w: the topic has changed, or its partition is another compactor's", metadata.ErrConflict)
	}
	return nil
}
