package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/internal/crc"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/segments"
)

const (
	fullSliceBytes = 1500
	retainedBytes  = 2000
	deleteGrace    = 2 * time.Second
)

// compact carries out the plans of package plan. Both compactors take all the work, as real ones may when a lease runs out.
func (p *process) compact() { p.compactAnd(p.deleteDead, p.deleteOrphans) }

// compactAnd runs the deletions apart from the other chores, because they wait for the archive.
func (p *process) compactAnd(deletions ...func() error) {
	if !p.join() {
		return
	}
	go p.watch()
	go p.keepArchiving()
	go p.repeat(deletions...)
	p.repeat(p.fold, p.finishGrowing, p.merge, p.expire)
}

func (p *process) repeat(chores ...func() error) {
	for sleep(p.ctx, upTo(p.luck, 3*time.Second)) {
		for _, chore := range chores {
			_ = chore() // The next round tries again.
		}
	}
}

func (p *process) fold() error {
	return update(p.ctx, p, func(db *database) error {
		for shard := range ledger.Shard(shards) {
			db.fold(shard)
		}
		return nil
	})
}

// finishGrowing marks growing segments as stored. Unlike package metadata it hardly waits, so that it often
// overtakes a writer that is about to commit.
func (p *process) finishGrowing() error {
	return update(p.ctx, p, func(db *database) error {
		for _, row := range db.segments {
			if row.Growing() && time.Since(row.created) > flushInterval {
				row.State = segments.Stored
			}
		}
		return nil
	})
}

// load returns a slice's batches. Only a gateway can read a slice that is not yet in the bucket.
func (p *process) load(ctx context.Context, s ledger.Slice) (_ []ledger.LogBatch, err error) {
	var data []byte
	switch g := p.serving.Load(); {
	case s.Built():
	case s.Spooled && g != nil:
		data, _, err = g.quorum.Read(ctx, segment.Range{Segment: s.Segment, Position: s.Position, Length: s.Length}, false, func(data []byte) error {
			_, err := s.AppendBatches(nil, data, false)
			return err
		})
	default:
		data, err = p.reachBucket().GetRange(ctx, s.Segment.Key(), s.Position, s.Length)
	}
	if err != nil {
		return nil, err
	}
	return s.AppendBatches(nil, data, false)
}

func (p *process) loadAll(rows []ledger.Row) (map[ledger.Slice]*[]ledger.LogBatch, error) {
	loaded := map[ledger.Slice]*[]ledger.LogBatch{}
	var loads errgroup.Group
	for _, row := range rows {
		for _, s := range row.Slices {
			batches := new([]ledger.LogBatch)
			loaded[s] = batches
			loads.Go(func() (err error) {
				*batches, err = p.load(p.ctx, s)
				return err
			})
		}
	}
	return loaded, loads.Wait()
}

func (p *process) merge() error {
	rows, err := query(p.ctx, p, func(db *database) ([]ledger.Row, error) {
		return slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(db.rows))...), func(row ledger.Row) bool {
			return slices.ContainsFunc(row.Slices, func(s ledger.Slice) bool { return db.describe(s.Segment).State.Spooled() })
		}), nil
	})
	merges := plan.Merges(rows, fullSliceBytes)
	merges = merges[:min(len(merges), 1+p.luck.IntN(16))] // A short round can succeed while the bucket loses some requests.
	if err != nil || len(merges) == 0 {
		return err
	}
	loaded, err := p.loadAll(slices.Concat(merges...))
	if err != nil {
		return err
	}
	id := p.NextSegment()
	data, merged := encodeMerges(id, merges, loaded)
	if err := p.reachBucket().Put(p.ctx, id.Key(), data); err != nil {
		return err
	}
	return update(p.ctx, p, func(db *database) error {
		if !db.mayCommit(id) {
			return metadata.ErrTooLate
		}
		if !db.replace(slices.Concat(merges...), merged) {
			return metadata.ErrConflict
		}
		db.add(segments.Segment{ID: id, State: segments.Stored, Bytes: int64(len(data)), LiveBytes: plan.Merge(merged).Bytes()})
		db.segments[id].merged = true
		return nil
	})
}

// encodeMerges returns a merged segment, and the row that replaces each merge's.
func encodeMerges(id segment.ID, merges []plan.Merge, loaded map[ledger.Slice]*[]ledger.LogBatch) (data []byte, merged []ledger.Row) {
	labels, contents := make([]segment.Label, len(merges)), make([][][]byte, len(merges))
	for i, m := range merges {
		for _, row := range m {
			for _, input := range row.Slices {
				for _, b := range *loaded[input] {
					b.SetBaseOffset(int64(b.Base))
					contents[i] = append(contents[i], b.Batch)
				}
			}
		}
		labels[i].Checksum = crc.Of(slices.Concat(contents[i]...))
	}
	parts, _ := segment.EncodeMerged(id, labels, contents)
	for i, m := range merges {
		l := labels[i]
		s := ledger.Slice{
			Start: m[0].Start(), End: m[len(m)-1].End(), Segment: id, Position: l.Position, Length: l.Length, Checksum: l.Checksum, Merged: true,
		}
		merged = append(merged, ledger.Row{Partition: m[0].Partition, Slices: []ledger.Slice{s}, Tier: m.Tier() + 1})
	}
	return slices.Concat(parts...), merged
}

// replace swaps old rows for merged ones. If one of the old rows is gone, it does nothing and reports false.
func (db *database) replace(old, merged []ledger.Row) bool {
	find := func(row ledger.Row) int {
		return slices.IndexFunc(db.rows[row.Partition.ID], func(r ledger.Row) bool { return slices.Equal(r.Slices, row.Slices) })
	}
	if slices.ContainsFunc(old, func(row ledger.Row) bool { return find(row) < 0 }) {
		return false
	}
	for _, row := range old {
		i := find(row)
		db.rows[row.Partition.ID] = slices.Delete(db.rows[row.Partition.ID], i, i+1)
		for _, s := range row.Slices {
			if s.InSegment() {
				db.segments[s.Segment].LiveBytes -= s.Length
			}
		}
	}
	for _, row := range merged {
		id := row.Partition.ID
		db.rows[id] = append(db.rows[id], row)
		slices.SortFunc(db.rows[id], func(a, b ledger.Row) int { return int(a.End() - b.End()) })
	}
	return true
}

func (p *process) expire() error {
	var start ledger.Offset
	rows, err := query(p.ctx, p, func(db *database) ([]ledger.Row, error) {
		start = db.shards[expiring.Shard].logs[expiring.ID].Start
		return slices.Clone(db.rows[expiring.ID]), nil
	})
	if err != nil {
		return err
	}
	limits := topicconfig.Settings{RetentionMs: -1, RetentionBytes: retainedBytes}
	retention := plan.NewRetention(limits, plan.Merge(rows).Bytes(), time.Now().UnixMilli(), 0)
	expiry := retention.Expire(rows, start)
	if expiry.Inside != nil {
		batches, err := p.load(p.ctx, expiry.Inside.Slices[0])
		if err != nil {
			return err
		}
		expiry.Start = retention.ExpireInside(*expiry.Inside, batches)
	}
	return update(p.ctx, p, func(db *database) error {
		entries := ledger.Entries{}
		ledger.Trim(p.scratch(ledger.ProducerKey{Partition: expiring.ID}), entries, expiring.Partition, expiry.Start)
		p.remember(record{entries: entries})
		db.replace(expiry.Dead, nil)
		return nil
	})
}

// removeOnceArchived deletes the objects that find returns, once the archive has whatever made them garbage.
func (p *process) removeOnceArchived(find func() ([]segment.ID, error)) ([]segment.ID, error) {
	incarnation := p.entered.Load()
	ids, err := find()
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	if err := p.Await(p.ctx); err != nil {
		return nil, err
	}
	if p.entered.Load() != incarnation {
		return nil, metadata.ErrClosed
	}
	return ids, p.reachBucket().remove(ids)
}

func (p *process) findDead() ([]segment.ID, error) {
	return query(p.ctx, p, func(db *database) (dead []segment.ID, _ error) {
		for id, row := range db.segments {
			switch {
			case row.State != segments.Stored || row.LiveBytes > 0:
			case row.deadSince.IsZero():
				row.deadSince = time.Now()
			case time.Since(row.deadSince) > deleteGrace:
				dead = append(dead, id)
			}
		}
		return dead, nil
	})
}

func (p *process) deleteDead() error {
	dead, err := p.removeOnceArchived(p.findDead)
	if err != nil || len(dead) == 0 {
		return err
	}
	return update(p.ctx, p, func(db *database) error {
		for _, id := range dead {
			db.forget(id)
		}
		return nil
	})
}

// deleteOrphans deletes the objects that have no row. Unlike the real compactor it does not wait for them to grow old, so
// that it often fences a writer that is about to commit.
func (p *process) deleteOrphans() error {
	_, err := p.removeOnceArchived(func() ([]segment.ID, error) { return p.fenceOrphans(slices.Collect(maps.Keys(p.bucket.list()))) })
	return err
}

// fenceOrphans returns those of the segments that have no row, and makes sure that they can never commit.
//
// Postgres has one floor for each writer, and a salvage passes over the chunks below it. The model keeps the fences apart, because its
// orphans are so young that spooled chunks with lower numbers can still commit. A real orphan outlasts every open segment.
func (p *process) fenceOrphans(ids []segment.ID) ([]segment.ID, error) {
	return query(p.ctx, p, func(db *database) (orphans []segment.ID, _ error) {
		for _, id := range ids {
			if db.segments[id] == nil {
				orphans, db.fences[id.Writer] = append(orphans, id), max(db.fences[id.Writer], id.Number)
			}
		}
		return orphans, nil
	})
}
