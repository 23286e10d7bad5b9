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
	// stepsAtOnce segments' worth of rows are loaded, laid out or uploaded at a time.
	stepsAtOnce = 2
	// partitionsPerQuery bounds the partitions that one statement asks about.
	partitionsPerQuery = 2048
	// rewritesPerRound bounds the segments that a round rewrites to be rid of their dead bytes.
	rewritesPerRound = 32

	mergeTask = "merge"
)

// merge takes the oldest unmerged rows once they have waited long enough or fill a round, and reports whether they filled it.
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
		if _, known := c.homes.of[row.Partition.ID]; !known || waits || c.shuns(placeOf(row)) {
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
		// Slices may come at any time, so they are taken to wait once the next look is overdue.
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

// mergeMakesRoom reports whether the last merge failed, as in a full bucket, and the rows keep more dead bytes there than they hold.
// Any other merge would free little, and gateways would take the room of the reserve that it spent.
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

// planMerges looks up the small rows before the unmerged ones, for some partitions at a time.
func (c *compactor) planMerges(ctx context.Context, rows []ledger.Row) (jobs []job, err error) {
	slices.SortFunc(rows, func(a, b ledger.Row) int {
		return cmp.Or(cmp.Compare(a.Partition.ID, b.Partition.ID), cmp.Compare(a.End(), b.End()))
	})
	for len(rows) > 0 {
		var places []journal.PartitionOffset
		n := 0
		for ; n < len(rows); n++ {
			if n > 0 && rows[n].Partition == rows[n-1].Partition {
				continue
			}
			if len(places) == partitionsPerQuery {
				break
			}
			places = append(places, journal.PartitionOffset{Partition: rows[n].Partition.ID, Offset: rows[n].Start()})
		}
		before, err := c.store.Compaction.DirtyRowsBefore(ctx, places, plan.MaxSmallRows)
		if err != nil {
			return nil, err
		}
		before = slices.DeleteFunc(before, func(row ledger.Row) bool {
			return row.Tier == 0 || c.shuns(placeOf(row)) || c.beingCleaned(row.Partition.ID)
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

// A job makes one merged row of some rows.
type job struct {
	plan.Merge
	tier int16
	from ledger.Offset // Batches before it are left out.
	lap  int           // How many jobs of its partition precede it.
}

func (j job) partition() ledger.PartitionID { return j.Merge[0].Partition.ID }

// A fate is shared by slices that will die at about the same time. A segment of one fate seldom needs rewriting.
type fate struct {
	retentionMs int64
	compacted   bool
	smallTier   int16 // 0 for a full slice, which is not merged again.
}

func (c *compactor) fateOf(j job) fate {
	s := c.homes.of[j.partition()].topic.Settings
	f := fate{retentionMs: s.RetentionMs, compacted: s.Compacted}
	if j.Bytes() < c.sizes.fullSlice {
		f.smallTier = j.tier
	}
	return f
}

// inLaps orders jobs so that neighbours share GETs: the first of each partition, then the second of each, and so on.
// A segment holds a moment of many partitions, so a step of one busy partition would take a GET for every slice.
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

// carryOut does the jobs in steps. Their results go to copies of an empty output.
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
			if isOvertaken(err) { // The other steps do not depend on it.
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
		if all = all[len(j.Merge):]; slices.ContainsFunc(inputs, func(l loaded) bool { return l.damaged }) {
			continue // The next round merges around it.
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
