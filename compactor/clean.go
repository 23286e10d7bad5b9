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
)

const pageRows = 64

var errDamaged = errors.New("a segment is damaged")

// A dirtyLog is a partition that is due for key compaction.
type dirtyLog struct {
	ledger.Dirt
	policy sieve.Policy
}

func (c *compactor) findDirty(ctx context.Context, shard ledger.Shard, standings []metadata.Standing, now int64) (due []dirtyLog, _ error) {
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
	all, err := c.store.Dirt(ctx, shard, ids, newest)
	for _, d := range all {
		if p := policy(d.Partition.ID); p.Urgency(d) > 0 {
			due = append(due, dirtyLog{d, p})
		}
	}
	return due, err
}

// A cleaner compacts partitions one after another. Small ones share a segment.
type cleaner struct {
	output
	finished []ledger.Cleaning // To be recorded once the output is stored.
}

// cleanAll begins no pass after a survey's time, so that merges get their turn. Those left over only get more urgent.
func (c *compactor) cleanAll(ctx context.Context, logs []dirtyLog) error {
	if len(logs) == 0 {
		return nil
	}
	if err := cmp.Or(c.mayUpload(), c.mayDrop()); err != nil {
		return err
	}
	slices.SortFunc(logs, func(a, b dirtyLog) int { return cmp.Compare(b.policy.Urgency(b.Dirt), a.policy.Urgency(a.Dirt)) })
	cl := &cleaner{output: output{compactor: c, work: cleaning}}
	deadline := time.Now().Add(max(c.cfg.wait(surveyWait), time.Second))
	for _, l := range logs {
		if err := cl.clean(ctx, l); errors.Is(err, errDamaged) {
			c.shun(wholePartition(l.Partition))
		} else if err != nil {
			return fmt.Errorf("compact the keys of partition %d: %w", l.Partition.ID, err)
		}
		if time.Now().After(deadline) {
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
	return cl.store.RecordCleanings(ctx, finished)
}

// clean makes as many passes as it takes to fit all dirty keys into memory.
func (cl *cleaner) clean(ctx context.Context, l dirtyLog) error {
	for {
		pass := sieve.New(l.policy, l.Dirt, cl.sizes.keys)
		if err := cl.note(ctx, l, pass); err != nil {
			return err
		}
		if err := cl.sift(ctx, l, pass); err != nil {
			return err
		}
		l.Cleaning = pass.Result()
		if cl.finished = append(cl.finished, l.Cleaning); !pass.Full() {
			return nil
		}
		if err := cl.record(ctx); err != nil {
			return err
		}
	}
}

// A visited row is loaded, with what was true when it was read.
type visited struct {
	loaded
	aborted sieve.Aborted
	now     int64
}

// eachRow visits the rows that hold offsets [from, to), up to the first that is not wanted.
func (cl *cleaner) eachRow(
	ctx context.Context, p ledger.Partition, from, to ledger.Offset, wanted func(ledger.Row) bool, visit func(visited) error,
) error {
	for from < to {
		page, err := cl.store.Page(ctx, metadata.Place{Partition: p.ID, Offset: from}, pageRows, cl.sizes.segment/2)
		if errors.Is(err, metadata.ErrNotFound) {
			return fmt.Errorf("%w: %w", errDamaged, err) // Or it has just expired.
		} else if err != nil {
			return err
		}
		if n := slices.IndexFunc(page.Rows, func(r ledger.Row) bool { return r.Start() >= to || !wanted(r) }); n >= 0 {
			page.Rows, to = page.Rows[:n], from
		}
		all, err := cl.load(ctx, page.Rows)
		if err != nil {
			return err
		}
		aborted := sieve.NewAborted(page.Aborted)
		for _, l := range all {
			if l.damaged {
				return errDamaged
			}
			if err := visit(visited{l, aborted, page.Now}); err != nil {
				return err
			}
			from = l.End()
		}
	}
	return nil
}

func (cl *cleaner) note(ctx context.Context, l dirtyLog, pass *sieve.Pass) error {
	return cl.eachRow(ctx, l.Partition, pass.CleanTo(), l.Stable, pass.Notes, func(v visited) error {
		for _, b := range v.batches {
			if err := pass.Note(b, v.aborted); err != nil {
				return cl.unreadable(v.Row, err)
			}
		}
		return nil
	})
}

// sift replaces rows in order. A full row that loses nothing stays where it is.
func (cl *cleaner) sift(ctx context.Context, l dirtyLog, pass *sieve.Pass) error {
	d, changed := draft{from: l.Start}, false
	finish := func() error {
		done, stays := d, len(d.old) == 0 || len(d.old) == 1 && !changed
		if d, changed = (draft{from: l.Start}), false; stays {
			return nil
		}
		return cl.add(ctx, done)
	}
	var next ledger.Offset
	err := cl.eachRow(ctx, l.Partition, l.Start, pass.CleanTo(), func(ledger.Row) bool { return true }, func(v visited) error {
		if v.Start() < next {
			return fmt.Errorf("%w: another compactor has merged the rows", metadata.ErrFenced)
		}
		d.old, d.tier, next = append(d.old, v.Row), max(d.tier, v.Tier, 1), v.End()
		for _, b := range v.batches {
			kept, err := pass.Sift(b, v.aborted, v.now)
			if err != nil {
				return cl.unreadable(v.Row, err)
			}
			changed = changed || !bytes.Equal(kept, b.Batch)
			if kept != nil {
				// A copy, or it would keep its whole page in memory.
				d.keep(ledger.Placed{Base: b.Base, Batch: bytes.Clone(kept)}, v.ArrivalOf(b))
			} else if b.Control() {
				d.markers = append(d.markers, metadata.Place{Partition: l.Partition.ID, Offset: b.Base})
			}
		}
		if d.bytes < cl.sizes.fullSlice && len(d.old) < cl.sizes.draftRows {
			return nil
		}
		return finish()
	})
	if err != nil {
		return err
	}
	return finish()
}

func (cl *cleaner) unreadable(row ledger.Row, err error) error {
	cl.metrics.damaged.Inc()
	cl.log.Error("a batch's records cannot be read; its partition's keys are not compacted", "key", row.MergedInto().Key(), "err", err)
	return errDamaged
}
