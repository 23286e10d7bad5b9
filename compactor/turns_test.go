package compactor

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// writeKeys writes the given number of keys once each, in batches of perBatch. It folds after every few batches, so that there are many rows.
func (r *rig) writeKeys(p ledger.Partition, keys, perBatch int, value string) {
	r.Helper()
	var sends []send
	for key := 0; key < keys; {
		s := send{to: p}
		for ; key < keys && len(s.records) < perBatch; key++ {
			s.records = append(s.records, fmt.Sprintf("key-%012d=%s", key, value))
		}
		sends = append(sends, s)
		if len(sends) == 4 || key == keys {
			r.produce(sends...)
			r.fold()
			sends = nil
		}
	}
}

// longPass returns a worker whose next round compacts a table of many pages, in which 400 keys have two records each.
func (r *rig) longPass(configs ...string) (*worker, ledger.Partition) {
	table, w := r.topic("table", append([]string{"min.cleanable.dirty.ratio", "0"}, configs...)...), r.worker()
	r.writeKeys(table, 400, 20, "old")
	r.writeKeys(table, 400, 20, "new")
	w.runUntilIdle()
	r.configure("table", "cleanup.policy", "compact,delete")
	return w, table
}

func (r *rig) wantCompacted(table ledger.Partition) {
	r.Helper()
	records := r.read(table, 1<<20)
	r.want("records", len(records), 400)
	r.want("the first", records[0], record{400, "key-000000000000=new"})
}

func TestOtherTopicsAreMergedAndExpiredDuringALongKeyCompaction(t *testing.T) {
	r := newRig(t)
	w, table := r.longPass()
	merged, expiring := r.topic("merged"), r.topic("expiring", "retention.ms", "1")
	w.turn = 0
	w.once("get", func() {
		r.write(merged, nil, ancient, "a=1")
		r.write(expiring, nil, ancient, "a=1")
		w.after = func(string) error {
			if r.number(`SELECT count(*) FROM slices WHERE tier > 0 AND partition_id = $1`, merged.ID) == 1 && r.log(expiring).Start == 1 {
				r.want("finished passes by then", r.number(`SELECT count(*) FROM cleanings`), 0)
				r.want("the pass shows as waiting", testutil.ToFloat64(w.metrics.keyBacklog) > 0, true)
				w.after = nil
			}
			return nil
		}
	})
	w.round()
	r.want("the others had their turn", w.after == nil, true)
	r.wantCompacted(table)
	r.want("seconds of waiting afterwards", testutil.ToFloat64(w.metrics.keyBacklog), 0.0)
}

func TestLongKeyCompactionFinishesThoughItsPartitionGrowsAndExpires(t *testing.T) {
	r := newRig(t)
	bytes := 800 * 31
	w, table := r.longPass("retention.bytes", fmt.Sprint(bytes))
	w.turn = 0
	w.after = func(op string) error {
		if op == "get" && w.paused == nil {
			r.write(table, nil, ancient, "more="+strings.Repeat("x", 900))
		}
		return nil
	}
	w.round()
	r.want("finished passes", r.number(`SELECT count(*) FROM cleanings`), 1)
}

func TestKeyCompactionThatGaveWayStopsIfItsTopicHasChanged(t *testing.T) {
	r := newRig(t)
	w, table := r.longPass()
	w.turn = 0
	w.once("get", func() { r.configure("table", "cleanup.policy", "delete") })
	w.runUntilIdle()
	r.want("records", len(r.read(table, 1<<20)), 800)

	r.configure("table", "cleanup.policy", "compact")
	w.once("get", func() { r.deleteTopic("table") })
	w.runUntilIdle()
	r.want("objects", w.keys(segment.Folder), []string{})
}

func TestBacklogGrowsWhileTheCompactorIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMetrics(nil)
		m.backlog.since(time.Now().Add(-2 * time.Second))
		time.Sleep(time.Minute)
		if got := testutil.ToFloat64(m.backlog); got != 62 {
			t.Errorf("got %v seconds", got)
		}
	})
}

func TestKeysFarBeyondTheMemoryTakeOnePass(t *testing.T) {
	r := newRig(t)
	w, table := r.longPass()
	w.sizes.keys = 2000
	w.round()
	r.wantCompacted(table)
	r.want("passes", testutil.ToFloat64(w.metrics.cleanings), 1.0)

	r.writeKeys(table, 200, 20, "newer") // These supersede records that are clean.
	w.runUntilIdle()
	records := r.read(table, 1<<20)
	r.want("records", len(records), 400)
	r.want("the first", records[0], record{600, "key-000000000200=new"})
}

func TestKeysTakeSeveralPassesWithoutATemporaryFolder(t *testing.T) {
	r := newRig(t)
	w, table := r.longPass()
	w.sizes.keys, w.spillFolder = 8000, filepath.Join(t.TempDir(), "missing")
	w.round()
	r.wantCompacted(table)
	r.want("warnings", strings.Count(r.logged.String(), "TMPDIR"), 1)
}

// BenchmarkKeyCompaction compacts a partition of distinct 16-byte keys, at the default sizes. The time for a key should not rise with their number.
func BenchmarkKeyCompaction(b *testing.B) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for _, keys := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			r := openRig(b)
			table, w := r.topic("table", "min.cleanable.dirty.ratio", "0"), r.worker()
			w.sizes = defaultSizes
			r.writeKeys(table, keys, 20_000, "v")
			w.runUntilIdle()
			r.configure("table", "cleanup.policy", "compact")
			runtime.GC()
			before := cpu()
			for b.Loop() {
				r.exec(`DELETE FROM cleanings`)
				w.round()
				r.want("finished", r.number(`SELECT examined_to FROM cleanings`), keys)
			}
			b.ReportMetric(float64(cpu()-before)/float64(b.N*keys), "cpu-ns/key")
		})
	}
}
