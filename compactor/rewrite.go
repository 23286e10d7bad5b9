package compactor

import (
	"context"
	"time"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/metadata"
)

// rewritesPerRound bounds the segments that a round rewrites to be rid of their dead bytes.
const rewritesPerRound = 32

// rewriteSparse moves the live slices out of segments whose dead bytes are due to leave the bucket.
func (c *compactor) rewriteSparse(ctx context.Context) error {
	limit := rewritesPerRound
	if c.rewriteFailed {
		limit = 1 // The bucket may be full, and the reserve too small for more.
	}
	for began := time.Now(); ; {
		ids, err := c.store.Compaction.TakeRewrites(ctx, max(c.cfg.wait(retryWait), metadata.LeaseTerm), limit)
		if err != nil || len(ids) == 0 {
			return err
		}
		rows, err := c.store.Compaction.RowsIn(ctx, ids)
		if err != nil {
			return err
		}
		var jobs []job
		for _, row := range rows {
			if _, known := c.homes.of[row.Partition.ID]; known {
				jobs = append(jobs, job{Merge: plan.Merge{row}, tier: row.Tier})
			}
		}
		err = c.carryOut(ctx, output{work: rewriting, makesRoom: true}, jobs)
		c.rewriteFailed = err != nil && !isOvertaken(err)
		if err != nil || time.Since(began) >= c.cfg.Interval {
			return err
		}
	}
}
