package compactor

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

func TestBusyPartitionsAreMergedSideBySideAndShareTheirGETs(t *testing.T) {
	const segments = 12
	r := newRig(t)
	a, b, c, w := r.topic("a"), r.topic("b"), r.topic("c"), r.worker()
	// Each slice is full, and three fill a merged segment.
	record := []string{"k=" + strings.Repeat("x", int(w.sizes.fullSlice))}
	for range segments {
		r.produce(send{to: a, records: record}, send{to: b, records: record}, send{to: c, records: record})
		r.check(w.catchUp(r.Context()))
	}
	gets := w.countGets()
	w.round()
	r.want("merged slices", r.number(`SELECT count(*) FROM slices WHERE tier > 0`), 3*segments)
	r.want("GETs", gets.Load(), int64(segments))
}

func (w *worker) countGets() *atomic.Int64 {
	var gets atomic.Int64
	w.after = func(op string) error {
		if op == "get" {
			gets.Add(1)
		}
		return nil
	}
	return &gets
}

// A wide topic has a small slice of each of its partitions in every segment. Merging it takes a step for each partition.
type wide struct {
	*worker
	partitions []ledger.Partition
	segments   []segment.ID
}

func newWide(t *testing.T) wide {
	r := newRig(t)
	w := wide{worker: r.worker()}
	w.sizes.segment, w.sizes.smallGet = 1, 1<<20
	for i := range 5 {
		w.partitions = append(w.partitions, r.topic(fmt.Sprint("t", i)))
	}
	for n := range 3 {
		var sends []send
		for _, p := range w.partitions {
			sends = append(sends, one(p, fmt.Sprintf("%d=%d", p.ID, n)))
		}
		id, _ := r.produce(sends...)
		w.segments = append(w.segments, id)
	}
	return w
}

func (w wide) wantMerged() {
	w.rig.Helper()
	w.rig.want("merged rows", w.rig.number(`SELECT count(*) FROM slices WHERE tier > 0`), len(w.partitions))
	for _, p := range w.partitions {
		w.rig.wantRecords(p, fmt.Sprintf("0:%d=0", p.ID), fmt.Sprintf("1:%d=1", p.ID), fmt.Sprintf("2:%d=2", p.ID))
	}
}

func TestARoundLoadsEachSegmentOnceForAllItsSteps(t *testing.T) {
	w := newWide(t)
	gets := w.countGets()
	w.round()
	w.wantMerged()
	w.rig.want("GETs", gets.Load(), int64(len(w.segments)))
}

func TestMergesGoOnWithoutATemporaryFolder(t *testing.T) {
	w := newWide(t)
	w.spillFolder = filepath.Join(w.spillFolder, "missing")
	w.round()
	w.wantMerged()
	w.rig.want("it warned", strings.Contains(w.rig.logged.String(), "TMPDIR"), true)
}

func TestASegmentThatDidNotGetIntoTheTemporaryFileIsReadFromTheBucket(t *testing.T) {
	w := newWide(t)
	w.after = func(string) error {
		w.after = nil
		return errors.New("reset")
	}
	w.round()
	w.wantMerged()
}

func TestUnmergedRowsOfOneCommitAreEachVisitedOnceAndInOrder(t *testing.T) {
	const partitions = 5000 // More than a page.
	r := newRig(t)
	_, err := r.store.Topics.Create(t.Context(), journal.NewTopic{Name: "wide", Partitions: partitions})
	r.check(err)
	var sends []send
	var want, got []ledger.PartitionID
	for _, p := range r.store.Topics.ByName("wide").Partitions {
		sends, want = append(sends, one(p, "k=v")), append(want, p.ID)
	}
	r.produce(sends...)
	r.fold()
	r.exec(`UPDATE slices SET committed_at = 1`)
	var shards []ledger.Shard
	for shard := range ledger.Shard(ledger.Shards) {
		shards = append(shards, shard)
	}
	r.check(r.store.Compaction.UnmergedRows(t.Context(), shards, func(row ledger.Row) bool {
		got = append(got, row.Partition.ID)
		return true
	}))
	r.want("partitions", got, want)
}
