package salvage

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/jumps"
)

// JumpCounters moves producer ids, partition ids, coordinators' epochs and groups' generations past any that may have been
// given out, and makes the members of every group join again. It moves no head and aborts no transaction. Run includes it.
func JumpCounters(ctx context.Context, store *metadata.Store) error {
	if err := store.Jumps.SkipIDs(ctx); err != nil {
		return err
	}
	return newRun(Config{Store: StoreOf(store)}).jumpGroups(ctx)
}

func (r *run) jumpGroups(ctx context.Context) error {
	for slot := ledger.Shard(0); slot < ledger.Shards && !r.DryRun; slot++ {
		if err := r.Store.Groups.Jump(ctx, slot); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) readJumps(ctx context.Context) (err error) {
	if r.jumps, err = r.Store.Jumps.All(ctx); err != nil {
		return err
	}
	r.since = len(r.jumps) - 1
	r.next, err = r.Store.Jumps.Next(ctx)
	return err
}

// width is how far the heads and the ids move.
func (r *run) width() int64 {
	if r.PassedOver {
		return ledger.LongLeap
	}
	return ledger.Leap
}

func (r *run) recordJump(ctx context.Context) error {
	if err := r.readJumps(ctx); err != nil {
		return err
	}
	r.next.Width = r.width()
	r.jumps = append(r.jumps, r.next)
	r.since = slices.IndexFunc(r.jumps, func(j jumps.Jump) bool { return !j.Finished })

	// A run that was stopped has reported nothing, so this one reports its aborts too.
	earlier, err := r.Store.Jumps.Aborts(ctx, r.jumps[r.since].Number)
	for _, e := range earlier {
		a := r.abortOf(e.Identity)
		a.LeftOut += e.LeftOut
		if e.ID != "" {
			a.TransactionalID, a.Open = e.ID, true
		}
	}
	if err != nil || r.DryRun {
		return err
	}
	return r.Store.Jumps.Record(ctx, r.next)
}

// jumpHeads takes one transaction for each shard. It leaves a mirrored partition as it is, since the mirror fetches what was lost again.
func (r *run) jumpHeads(ctx context.Context) error {
	var partitions [ledger.Shards][]ledger.PartitionID
	for id, h := range r.homes {
		if !h.Copying {
			partitions[h.Shard] = append(partitions[h.Shard], id)
		}
	}
	if err := r.foldAll(ctx); err != nil {
		return err
	}
	for shard, ids := range partitions {
		if len(ids) == 0 {
			continue
		}
		slices.Sort(ids)
		gaps, err := r.Store.Salvage.Jump(ctx, ledger.Shard(shard), ids, ledger.Offset(r.width()), r.DryRun)
		if err != nil {
			return err
		}
		for _, g := range gaps {
			r.report.Gaps = append(r.report.Gaps, Gap{Place: r.placeOf(g.Partition), From: g.Slice.Start, To: g.Slice.End})
		}
		r.Progress("Moving the heads", int64(len(r.report.Gaps)), int64(len(r.homes)))
	}
	return nil
}

// foldAll empties the shards' backlogs. A full one would refuse the markers and the salvaged batches.
func (r *run) foldAll(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	return r.Store.Index.Fold(ctx, func(ledger.Shard, time.Duration) bool { return true })
}

func (r *run) placeOf(id ledger.PartitionID) Place {
	return Place{Topic: r.homes[id].Topic, Partition: r.homes[id].Index}
}

// jumpTransactions aborts the open transactions, and fences every transactional id, because any of them may have begun a transaction
// in the lost commits. It must follow jumpHeads, since a marker takes an offset too.
func (r *run) jumpTransactions(ctx context.Context) error {
	return r.Store.Salvage.EachTransaction(ctx, func(page map[string]*ledger.Transaction) error {
		for id, t := range page {
			if t.State != ledger.Ongoing {
				continue
			}
			a := r.abortOf(t.Identity)
			a.TransactionalID, a.Open = id, true
			if r.DryRun {
				continue
			}
			if err := r.Store.Salvage.Abort(ctx, r.newest().Number, id); err != nil {
				return err
			}
		}
		if r.DryRun {
			return nil
		}
		return r.Store.Salvage.Fence(ctx, slices.Collect(maps.Keys(page)))
	})
}
