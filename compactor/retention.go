package compactor

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/compaction"
	"github.com/silt/silt/metadata/journal"
)

const (
	// One query reads the first rows of up to frontsAtOnce partitions, and at most frontRows rows in all.
	frontsAtOnce = 256
	frontRows    = 2048
	// maxLaps bounds how many times one survey goes over a shard.
	maxLaps = 64
)

// expire advances the starts of a shard's partitions as retention demands. It drops the rows before those starts, and the rows
// of deleted partitions, and returns the partitions' state after that. A new start is written to the journal first, and its rows
// are dropped only once it has been folded. Readers learn of starts from the journal, so none is offered a record whose row is gone.
func (c *compactor) expire(ctx context.Context, shard ledger.Shard) (standings []compaction.Standing, now int64, err error) {
	for lap, again := 0, true; ; lap++ {
		if standings, now, err = c.store.Compaction.Survey(ctx, shard); err != nil || !again || lap == maxLaps {
			return standings, now, err
		}
		var due []ledger.PartitionID
		for _, st := range standings {
			if c.beingCleaned(st.Partition.ID) {
				continue
			}
			if st.Deleted || st.FirstEnd <= st.Start || c.retention(st.Partition, st.Bytes, now).Concerns(st.FirstStamp) {
				due = append(due, st.Partition.ID)
			}
		}
		if len(due) == 0 {
			return standings, now, nil
		}
		again = false
		for some := range slices.Chunk(due, frontsAtOnce) {
			trimmed, more, err := c.expireFronts(ctx, shard, some, now)
			if err != nil {
				return standings, now, err
			}
			again = again || more || trimmed && lap == 0
		}
	}
}

func (c *compactor) retention(p ledger.Partition, bytes, now int64) plan.Retention {
	settings := keepEverything
	if h, known := c.homes.of[p.ID]; known {
		settings = h.topic.Settings
	}
	return plan.NewRetention(settings, bytes, now, min(c.cfg.wait(slackWait), maxSlack).Milliseconds())
}

// A front is a partition's first rows, and what retention has decided about them.
type front struct {
	compaction.Front
	retention plan.Retention
	expiry    plan.Expiry
}

// expireFronts applies retention to the first rows of some partitions. It reports whether it advanced any start,
// and whether any partition may have more to drop beyond the rows that it read.
func (c *compactor) expireFronts(ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, now int64) (trimmed, more bool, _ error) {
	limit := frontRows / len(ids)
	found, err := c.store.Compaction.Fronts(ctx, shard, ids, limit)
	if err != nil {
		return false, false, err
	}
	drop := c.replacement(rewriting)
	var fronts []*front
	var deleted []ledger.PartitionID
	for _, f := range found {
		if f.Deleted {
			f.Start, deleted = math.MaxInt64, append(deleted, f.Partition.ID)
		}
		r := c.retention(f.Partition, f.Bytes, now)
		e := r.Expire(f.Rows, f.Start)
		fronts, drop.Old = append(fronts, &front{f, r, e}), append(drop.Old, e.Dead...)
		more = more || len(f.Rows) == limit && e.Start >= f.Rows[limit-1].End()
	}
	if len(drop.Old) > 0 {
		if err := c.store.Compaction.Replace(ctx, drop); err != nil {
			return false, false, err
		}
	}
	if len(deleted) > 0 {
		if err := c.store.Compaction.ForgetPartitions(ctx, shard, deleted); err != nil {
			return false, false, err
		}
	}
	if err := c.expireInside(ctx, fronts); err != nil {
		return false, false, err
	}
	trimmed, err = c.trim(ctx, shard, fronts)
	return trimmed, more, err
}

// expireInside loads the slices that may have partly expired, to find the batch at which each partition's new start belongs.
func (c *compactor) expireInside(ctx context.Context, fronts []*front) error {
	fronts = slices.DeleteFunc(slices.Clone(fronts), func(f *front) bool {
		e := f.expiry
		return e.Inside == nil || c.shuns(rowKey(*e.Inside)) || e.Excess > 0 && c.fruitless[rowKey(*e.Inside)] == e.Excess
	})
	for len(fronts) > 0 {
		var rows []ledger.Row
		for bytes := int64(0); len(rows) < len(fronts) && bytes < c.sizes.segment; {
			rows = append(rows, *fronts[len(rows)].expiry.Inside)
			bytes += rows[len(rows)-1].Bytes()
		}
		all, err := c.load(ctx, rows)
		if err != nil {
			return err
		}
		for i, l := range all {
			if !l.damaged {
				f := fronts[i]
				f.expiry.Start = f.retention.ExpireInside(l.Row, l.batches)
				if len(c.fruitless) >= maxShunned {
					clear(c.fruitless)
				}
				if f.expiry.Start == l.Start() {
					c.fruitless[rowKey(l.Row)] = f.expiry.Excess
				}
			}
		}
		if err := c.noteFirstStamps(ctx, all); err != nil {
			return err
		}
		fronts = fronts[len(rows):]
	}
	return nil
}

func (c *compactor) trim(ctx context.Context, shard ledger.Shard, fronts []*front) (trimmed bool, err error) {
	var trims []journal.Trim
	var topics []*journal.Topic
	for _, f := range fronts {
		if h, known := c.homes.of[f.Partition.ID]; known && f.expiry.Start > f.Start {
			trims, topics = append(trims, journal.Trim{Partition: f.Partition, Before: f.expiry.Start}), append(topics, h.topic)
		}
	}
	if len(trims) == 0 {
		return false, nil
	}
	if _, err := c.store.Topics.Trim(ctx, trims, topics...); err != nil {
		return false, err
	}
	return true, c.store.Index.Fold(ctx, func(s ledger.Shard, _ time.Duration) bool { return s == shard })
}
