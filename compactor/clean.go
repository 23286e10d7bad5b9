package compactor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/compactor/internal/sieve"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/compaction"
	"github.com/silt/silt/metadata/journal"
)

const pageRows = 64

var errDamaged = errors.New("a segment is damaged")

// A dirtyLog is a partition that is due for key compaction.
type dirtyLog struct {
	ledger.Dirt
	policy sieve.Policy
}

func (c *compactor) findDirty(ctx context.Context, shard ledger.Shard, standings []compaction.Standing, now int64) (due []dirtyLog, _ error) {
	policy := func(id ledger.PartitionID) sieve.Policy {
		return sieve.Policy{Settings: c.homes.of[id].topic.Settings, Now: now, Grace: c.cfg.DeleteGrace.Milliseconds()}
	}
	var ids []ledger.PartitionID
	var newest []int64
	for _, st := range standings {
		if h, known := c.homes.of[st.Partition.ID]; known && h.topic.Settings.Compacted && !c.shuns(wholePartition(st.Partition)) {
			ids, newest = append(ids, st.Partition.ID), append(newest, policy(st.Partition.ID).Newest())
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	all, err := c.store.Compaction.Dirt(ctx, shard, ids, newest)
	for _, d := range all {
		if p := policy(d.Partition.ID); p.Urgency(d) > 0 {
			due = append(due, dirtyLog{d, p})
		}
	}
	return due, err
}

// noteDirty records since when each partition has been due for key compaction, for the backlog metric.
// logs must hold all the partitions that are due now.
func (c *compactor) noteDirty(logs []dirtyLog) {
	since, now := map[ledger.PartitionID]time.Time{}, time.Now()
	for _, l := range logs {
		since[l.Partition.ID] = cmp.Or(c.dirtySince[l.Partition.ID], now)
	}
	if c.paused != nil { // The paused partition is still waiting, even if too little of it is dirty now to put it in logs.
		since[c.paused.ID] = c.dirtySince[c.paused.ID]
	}
	c.dirtySince = since
	c.showKeyBacklog()
}

func (c *compactor) showKeyBacklog() {
	var oldest time.Time
	for _, since := range c.dirtySince {
		if oldest.IsZero() || since.Before(oldest) {
			oldest = since
		}
	}
	c.metrics.keyBacklog.since(oldest)
}

// A cleaner compacts partitions one after another. The results for small partitions share a segment.
type cleaner struct {
	output
	finished  []ledger.Cleaning // To be recorded once the output is stored.
	turnBegan time.Time
}

// cleanAll compacts the keys of partitions, most urgent first. Once a turn has passed it begins no further partition,
// because other tasks may have run meanwhile and made logs out of date. The next round surveys the remaining partitions again.
// They only get more urgent, so none is left out for good.
func (c *compactor) cleanAll(ctx context.Context, logs []dirtyLog) error {
	if err := c.mayUpload(); err != nil {
		return err
	}
	defer c.showKeyBacklog()
	slices.SortFunc(logs, func(a, b dirtyLog) int { return cmp.Compare(b.policy.Urgency(b.Dirt), a.policy.Urgency(a.Dirt)) })
	began := time.Now()
	cl := &cleaner{output: output{compactor: c, work: cleaning}, turnBegan: began}
	for _, l := range logs {
		if err := cl.clean(ctx, l); errors.Is(err, errDamaged) {
			c.shun(wholePartition(l.Partition))
		} else if err != nil {
			return fmt.Errorf("compact the keys of partition %d: %w", l.Partition.ID, err)
		}
		delete(c.dirtySince, l.Partition.ID)
		if time.Since(began) >= c.turn {
			c.surveyed = time.Time{}
			break
		}
	}
	return cl.record(ctx)
}

func (cl *cleaner) record(ctx context.Context) error {
	finished := cl.finished
	cl.finished = nil
	if err := cl.flush(ctx); err != nil || len(finished) == 0 {
		return err
	}
	defer cl.metrics.cleanings.Add(float64(len(finished)))
	return cl.store.Compaction.RecordCleanings(ctx, finished)
}

// clean compacts one partition. If its dirty keys do not all fit into one pass, it makes further passes.
func (cl *cleaner) clean(ctx context.Context, l dirtyLog) error {
	for maySpill := true; ; {
		pass, err := cl.pass(ctx, l, maySpill)
		if errors.Is(err, errNoSpill) {
			cl.log.Warn("key compaction will take several passes; give TMPDIR a writable folder with more room",
				"partition", l.Partition.ID, "err", err)
			maySpill = false
			continue
		}
		if err != nil {
			return err
		}
		l.Cleaning = pass.Result()
		cl.finished = append(cl.finished, l.Cleaning)
		if !pass.Full() {
			return nil
		}
		if err := cl.record(ctx); err != nil {
			return err
		}
	}
}

// A visited row is a loaded row, with the aborted transactions as of the moment that the row was read.
// now is a time after that moment, by Postgres's clock.
type visited struct {
	loaded
	aborted sieve.Aborted
	now     int64
}

// A walk visits the rows that hold offsets [from, to), in order. It stops at the first row that is not wanted.
type walk struct {
	from, to ledger.Offset
	wanted   func(ledger.Row) bool
	visit    func(visited) error
	letGo    func() error // Called before other tasks run. It must pass any rows that visit still holds to the output.
}

func (cl *cleaner) eachRow(ctx context.Context, l dirtyLog, w walk) error {
	for from, to := w.from, w.to; from < to; {
		page, err := cl.store.Compaction.Page(ctx, journal.PartitionOffset{Partition: l.Partition.ID, Offset: from}, pageRows, cl.sizes.segment/2)
		if errors.Is(err, metadata.ErrNotFound) {
			return fmt.Errorf("%w: %w", errDamaged, err) // The row is missing, though it may only have expired just now.
		} else if err != nil {
			return err
		}
		if n := slices.IndexFunc(page.Rows, func(r ledger.Row) bool { return r.Start() >= to || !w.wanted(r) }); n >= 0 {
			page.Rows, to = page.Rows[:n], from
		}
		all, err := cl.load(ctx, page.Rows)
		if err != nil {
			return err
		}
		aborted := sieve.NewAborted(page.Aborted)
		for _, row := range all {
			if row.damaged {
				return errDamaged
			}
			if err := w.visit(visited{row, aborted, page.Now}); err != nil {
				return err
			}
			from = row.End()
		}
		if !cl.turnIsOver() {
			continue
		}
		if err := w.letGo(); err != nil {
			return err
		}
		if err := cl.giveWay(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

func (cl *cleaner) note(ctx context.Context, l dirtyLog, pass *sieve.Pass) error {
	visit := func(v visited) error {
		for _, b := range v.batches {
			if err := pass.Note(b, v.aborted); err != nil {
				return cl.unreadable(v.Row, err)
			}
		}
		return nil
	}
	return cl.eachRow(ctx, l, walk{from: pass.CleanTo(), to: l.Stable, wanted: pass.Notes, visit: visit, letGo: func() error { return nil }})
}

// sift replaces a partition's rows, in order, with what the pass keeps of them. Small results are joined into one row.
// A row that loses nothing and is joined to no other is left as it is.
func (cl *cleaner) sift(ctx context.Context, l dirtyLog, pass *sieve.Pass) error {
	d, changed := draft{from: l.Start}, false
	finish := func() error {
		done, stays := d, len(d.old) == 0 || len(d.old) == 1 && !changed
		d, changed = draft{from: l.Start}, false
		if stays {
			return nil
		}
		return cl.add(ctx, done)
	}
	var next ledger.Offset
	visit := func(v visited) error {
		if v.Start() < next {
			return fmt.Errorf("%w: another compactor has merged the rows", metadata.ErrConflict)
		}
		d.old, d.tier, next = append(d.old, v.Row), max(d.tier, v.Tier, 1), v.End()
		for _, b := range v.batches {
			kept, err := pass.Sift(b, v.aborted, v.now)
			if errors.Is(err, sieve.ErrKeysLost) {
				return err
			} else if err != nil {
				return cl.unreadable(v.Row, err)
			}
			changed = changed || !bytes.Equal(kept, b.Batch)
			if kept != nil {
				// Copy the batch, or it would keep all the bytes that were loaded with it in memory.
				d.keep(ledger.LogBatch{Base: b.Base, Batch: bytes.Clone(kept)}, v.ArrivalOf(b))
			} else if b.Control() {
				d.markers = append(d.markers, journal.PartitionOffset{Partition: l.Partition.ID, Offset: b.Base})
			}
		}
		if d.bytes < cl.sizes.fullSlice && len(d.old) < cl.sizes.draftRows {
			return nil
		}
		return finish()
	}
	all := walk{from: l.Start, to: pass.CleanTo(), wanted: func(ledger.Row) bool { return true }, visit: visit, letGo: finish}
	if err := cl.eachRow(ctx, l, all); err != nil {
		return err
	}
	return finish()
}

func (cl *cleaner) unreadable(row ledger.Row, err error) error {
	cl.metrics.damaged.Inc()
	cl.log.Error("a batch's records cannot be read; its partition's keys are not compacted", "key", row.Segment().Key(), "err", err)
	return errDamaged
}
