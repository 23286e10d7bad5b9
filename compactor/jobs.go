package compactor

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/ledger"
)

// stepsAtOnce bounds the steps that run at the same time. A step loads, lays out and uploads about one segment's worth of rows.
const stepsAtOnce = 2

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

// A step is jobs that make about one segment, with all their rows and those rows' pieces.
type step struct {
	jobs   []job
	rows   []ledger.Row
	pieces []piece
}

func (c *compactor) inSteps(jobs []job) (steps []step) {
	inLaps(jobs)
	for len(jobs) > 0 {
		var rows []ledger.Row
		n := 0
		for bytes := int64(0); n < len(jobs) && bytes < c.sizes.segment; n++ {
			rows, bytes = append(rows, jobs[n].Merge...), bytes+jobs[n].Bytes()
		}
		steps, jobs = append(steps, step{jobs: jobs[:n], rows: rows, pieces: piecesOf(rows, len(steps))}), jobs[n:]
	}
	return steps
}

// carryOut does the jobs, in steps. empty is the template for the outputs that gather their results.
func (c *compactor) carryOut(ctx context.Context, empty output, jobs []job) error {
	if err := c.mayUpload(); err != nil {
		return err
	}
	empty.compactor = c
	steps := c.inSteps(jobs)
	stashed := c.stash(ctx, steps)
	defer stashed.close()
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(stepsAtOnce)
	overtaken := make(chan error, 1)
	for _, s := range steps {
		if ctx.Err() != nil {
			break
		}
		g.Go(func() error {
			err := c.takeStep(ctx, empty, s, stashed)
			if isOvertaken(err) { // Let the other steps go on, since they do not depend on this one.
				select {
				case overtaken <- err:
				default:
				}
				return nil
			}
			return err
		})
	}
	err := g.Wait()
	close(overtaken)
	return cmp.Or(err, <-overtaken)
}

func (c *compactor) takeStep(ctx context.Context, empty output, s step, stashed *stash) error {
	all, err := c.loadPieces(ctx, s.rows, s.pieces, stashed)
	if err != nil {
		return err
	}
	outputs := map[fate]*output{}
	for _, j := range s.jobs {
		inputs := all[:len(j.Merge)]
		all = all[len(j.Merge):]
		if slices.ContainsFunc(inputs, func(l loaded) bool { return l.damaged }) {
			continue // The damaged row is now shunned, so the next round merges the others without it.
		}
		f := c.fateOf(j)
		if outputs[f] == nil {
			outputs[f] = new(empty)
		}
		if err := outputs[f].add(ctx, j.draft(inputs)); err != nil {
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

// draft returns the job's result, given its rows once they are loaded.
func (j job) draft(inputs []loaded) draft {
	n := 0
	for _, l := range inputs {
		n += len(l.batches)
	}
	d := draft{old: j.Merge, from: j.from, tier: j.tier, batches: make([]ledger.LogBatch, 0, n), arrivals: make([]ledger.Arrival, 0, n)}
	for _, l := range inputs {
		for _, b := range l.batches {
			d.keep(b, l.ArrivalOf(b))
		}
	}
	return d
}
