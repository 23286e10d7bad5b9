package compactor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

const (
	// stepsAtOnce bounds the steps that run at the same time. A step loads, lays out and uploads about one segment's worth of rows.
	stepsAtOnce = 2
	// partitionsPerQuery bounds the partitions that one statement asks about.
	partitionsPerQuery = 2048
	// rewritesPerRound bounds the segments that a round rewrites to be rid of their dead bytes.
	rewritesPerRound = 32

	mergeTask = "merge"
)

// merge does one round of merges on the oldest unmerged rows, if they have waited long enough or are enough to fill a round.
// It reports whether they filled the round, in which case more may be waiting.
func (c *compactor) merge(ctx context.Context) (full bool, err error) {
	now, err := c.store.Now(ctx)
	if err != nil {
		return false, err
	}
	spooled, err := c.store.Segments.Spooled(ctx, 0)
	if err != nil {
		return false, err
	}
	unstored := map[segment.ID]bool{}
	for _, s := range spooled {
		unstored[s.ID] = true
	}
	var rows []ledger.Row
	var bytes int64
	var count int
	err = c.store.Compaction.UnmergedRows(ctx, *c.shards.Load(), func(row ledger.Row) bool {
		waits := slices.ContainsFunc(row.Slices, func(s ledger.Slice) bool { return unstored[s.Segment] })
		if _, known := c.homes.of[row.Partition.ID]; !known || waits || c.shuns(rowKey(row)) {
			return true
		}
		rows, bytes, count = append(rows, row), bytes+row.Bytes(), count+1+len(row.Slices)
		full = bytes >= c.sizes.roundBytes || count >= c.sizes.roundRows
		return !full
	})
	var age time.Duration
	if len(rows) > 0 {
		age = time.Duration(now-rows[0].Slices[0].CommittedAt) * time.Millisecond
		c.metrics.backlog.since(time.Now().Add(-age))
	} else if err == nil {
		// Nothing waits now, but slices may arrive at any time. So let the gauge start to rise if the next call of merge is overdue.
		c.metrics.backlog.since(time.Now().Add(2 * c.turn))
	}
	if err != nil || !full && age < c.cfg.wait(mergeWait) {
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

// planMerges turns unmerged rows into jobs. It first looks up the small merged rows that precede them,
// which a job may take in too. It does so for up to partitionsPerQuery partitions at a time.
func (c *compactor) planMerges(ctx context.Context, rows []ledger.Row) (jobs []job, err error) {
	slices.SortFunc(rows, func(a, b ledger.Row) int {
		return cmp.Or(cmp.Compare(a.Partition.ID, b.Partition.ID), cmp.Compare(a.End(), b.End()))
	})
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

// A job replaces some adjacent rows with one merged row.
type job struct {
	plan.Merge
	tier int16
	from ledger.Offset // Batches that end at or before this offset are left out.
	lap  int           // How many jobs of its partition precede it.
}

func (j job) partition() ledger.PartitionID { return j.Merge[0].Partition.ID }

// A fate groups slices that will die at about the same time. Each segment holds slices of one fate,
// so it usually dies whole and need not be rewritten.
type fate struct {
	retentionMs int64
	compacted   bool
	smallTier   int16 // The tier of a small slice, which will be merged again. It is 0 for a full slice.
}

func (c *compactor) fateOf(j job) fate {
	s := c.homes.of[j.partition()].topic.Settings
	f := fate{retentionMs: s.RetentionMs, compacted: s.Compacted}
	if j.Bytes() < c.sizes.fullSlice {
		f.smallTier = j.tier
	}
	return f
}

// inLaps sorts jobs into laps: the first job of each partition, then the second of each, and so on. The jobs of one step
// then read from the same segments, and share GETs. A gateway's segment holds a little of many partitions,
// so a step that had only one busy partition's jobs would need a GET for every slice.
func inLaps(jobs []job) {
	laps := map[ledger.PartitionID]int{}
	for i := range jobs {
		jobs[i].lap = laps[jobs[i].partition()]
		laps[jobs[i].partition()]++
	}
	slices.SortFunc(jobs, func(a, b job) int {
		return cmp.Or(cmp.Compare(a.lap, b.lap), cmp.Compare(a.partition(), b.partition()))
	})
}

// carryOut does the jobs, in steps of about one segment each. empty is the template for the outputs that gather their results.
func (c *compactor) carryOut(ctx context.Context, empty output, jobs []job) error {
	if err := c.mayUpload(); err != nil {
		return err
	}
	empty.compactor = c
	inLaps(jobs)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(stepsAtOnce)
	overtaken := make(chan error, 1)
	for len(jobs) > 0 && ctx.Err() == nil {
		n := 0
		for bytes := int64(0); n < len(jobs) && bytes < c.sizes.segment; n++ {
			bytes += jobs[n].Bytes()
		}
		step := jobs[:n]
		g.Go(func() error {
			err := c.step(ctx, empty, step)
			if isOvertaken(err) { // Let the other steps go on, since they do not depend on this one.
				select {
				case overtaken <- err:
				default:
				}
				return nil
			}
			return err
		})
		jobs = jobs[n:]
	}
	err := g.Wait()
	close(overtaken)
	return cmp.Or(err, <-overtaken)
}

func (c *compactor) step(ctx context.Context, empty output, jobs []job) error {
	var rows []ledger.Row
	for _, j := range jobs {
		rows = append(rows, j.Merge...)
	}
	all, err := c.load(ctx, rows)
	if err != nil {
		return err
	}
	outputs := map[fate]*output{}
	for _, j := range jobs {
		inputs := all[:len(j.Merge)]
		all = all[len(j.Merge):]
		if slices.ContainsFunc(inputs, func(l loaded) bool { return l.damaged }) {
			continue // The damaged row is now shunned, so the next round merges the others without it.
		}
		d := draft{old: j.Merge, from: j.from, tier: j.tier}
		for _, l := range inputs {
			for _, b := range l.batches {
				d.keep(b, l.ArrivalOf(b))
			}
		}
		f := c.fateOf(j)
		if outputs[f] == nil {
			outputs[f] = new(empty)
		}
		if err := outputs[f].add(ctx, d); err != nil {
			return err
		}
	}
	for _, o := range outputs {
		if err := o.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}
