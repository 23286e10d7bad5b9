package archiver

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/snapshot"
)

// A heldScan is a checkpoint whose first part waits at the bucket.
type heldScan struct {
	checkpoint int64
	release    func()
	refuseNext atomic.Bool // The bucket takes the next other object, but reports a failure.
}

// holdScan starts an archiver on a broken chain, and returns once it has read every row.
func (r *rig) holdScan(archiver func(context.Context) error) *heldScan {
	released := make(chan struct{})
	held := &heldScan{release: sync.OnceFunc(func() { close(released) })}
	var first atomic.Int64
	r.bucket.around.Store(new(func(key string, create func() error) error {
		if name, _ := archive.ParseKey(key); first.CompareAndSwap(0, name.Checkpoint) {
			<-released
		} else if held.refuseNext.Swap(false) {
			_ = create()
			return errInjected
		}
		return create()
	}))
	r.background(archiver)
	r.Cleanup(held.release)
	r.eventually("the rows are read", func() bool { return first.Load() != 0 })
	held.checkpoint = first.Load()
	return held
}

func (r *rig) awaitNoNotes() {
	r.Helper()
	r.eventually("the notes are gone", func() bool { return r.number(`SELECT count(*) FROM archive_changes`) == 0 })
}

func TestABrokenChainIsMendedThoughMoreChangesDuringTheScanThanAnIncrementHolds(t *testing.T) {
	for name, drive := range map[string]func(*Archiver, context.Context) error{"Run": (*Archiver).Run, "Flush": (*Archiver).Flush} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.limits.backlog = 50
			topic := r.createTopic("orders", 1)
			r.exec(`INSERT INTO groups SELECT 1, int4send(i), 0, '' FROM generate_series(1, 30) AS i`)
			r.flush()
			older := r.archived()
			r.exec(`UPDATE archive SET broken = true`)
			before, a := r.progress(), r.archiver()
			scan := r.holdScan(func(ctx context.Context) error { return drive(a, ctx) })

			for i := range 4 {
				check(t, r.commit(t.Context(), topic.Partitions[0], -1))
				r.exec(`DELETE FROM groups WHERE group_id = int4send($1)`, i+1)
				r.exec(`UPDATE groups SET generation = generation + 1`)
				r.awaitNoNotes()
			}
			if p := r.progress(); p.Finished != before.Finished || !p.Broken || p.Age < before.Age {
				t.Errorf("the archive went from %+v to %+v without its checkpoint", before, p)
			}
			if !reflect.DeepEqual(r.archived(), older) {
				t.Error("a restore would not load the older chain")
			}
			r.wantStanding(Level)

			scan.release()
			r.eventually("the chain is mended", func() bool { return !r.progress().Broken })
			if c := r.header(2).Checkpoint; c.ID != scan.checkpoint {
				t.Errorf("the checkpoint was begun again, as %+v", c)
			}
			r.wantArchiveEqualsDatabase()
			plan, err := archive.NewPlan(t.Context(), r.bucket.Bucket)
			check(t, err)
			loaded := rigOn(t, r.bucket.Bucket)
			check(t, loaded.store.Snapshots.Load(t.Context(), plan.Read(t.Context(), r.bucket.Bucket), snapshot.Resume{}))
			loaded.wantArchiveEqualsDatabase()
		})
	}
}

func TestChangesInAnAbandonedCheckpointAreInTheNext(t *testing.T) {
	r := newRig(t)
	topic := r.createTopic("orders", 1)
	scan := r.holdScan(r.archiver().Run)
	check(t, r.commit(t.Context(), topic.Partitions[0], -1))
	r.change()
	r.awaitNoNotes()

	scan.refuseNext.Store(true)
	r.change()
	r.eventually("another checkpoint mends the chain", func() bool { return !r.progress().Broken })
	r.wantArchiveEqualsDatabase()
	scan.release()
	r.eventually("the abandoned parts are deleted", func() bool { return len(r.listing().Parts) == r.header(1).Checkpoint.Parts })
}

func TestABrokenChainIsMendedThoughTheUnfoldedJournalExceedsAnIncrement(t *testing.T) {
	r := newRig(t)
	r.limits.incrementBytes = 1000
	topic := r.createTopic("orders", 1)
	for range 50 {
		check(t, r.commit(t.Context(), topic.Partitions[0], -1))
	}
	r.flush()
	r.wantArchiveEqualsDatabase()
}
