package compactor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

func (r *rig) exists(id segment.ID) bool { return len(r.objects.keys(id.Key())) > 0 }

func TestSegmentOutlivesItsLastSliceByTheGracePeriod(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	w.cfg.DeleteGrace = time.Hour
	first := r.write(orders, nil, ancient, "a=1")
	w.runUntilIdle()
	r.want("live bytes", r.number(`SELECT live_bytes FROM segments WHERE NOT merged`), 0)
	r.want("there within the grace period", r.exists(first), true)
	r.exec(`UPDATE segments SET dead_since = dead_since - interval '2 hours'`)
	w.runUntilIdle()
	r.want("there after it", r.exists(first), false)
	r.wantRecords(orders, "0:a=1")
	r.wantNoGarbage()
}

func TestUnfoldedSliceKeepsItsSegment(t *testing.T) {
	r := newRig(t)
	merged, unfolded := r.topic("merged"), r.topic("unfolded")
	r.shards = r.shards[:1]
	r.produce(send{to: merged, records: []string{"a=1"}}, send{to: unfolded, records: []string{"b=2"}})
	r.worker().runUntilIdle()
	r.want("merged rows", r.number(`SELECT count(*) FROM slices WHERE tier = 1`), 1)
	r.wantRecords(unfolded, "0:b=2")
}

func TestWriterPausedPastTheSweepCannotCommit(t *testing.T) {
	r := newRig(t)
	orders := r.topic("orders")
	late := r.upload(send{to: orders, records: []string{"a=1"}})
	r.worker().collect()
	r.want("the orphan is there", r.exists(late.Segment), false)
	_, err := r.store.Commits.Commit(r.Context(), []ledger.Chunk{late}, func() {})
	r.want("too late", errors.Is(err, metadata.ErrTooLate), true)
	r.write(orders, nil, ancient, "b=2")
	r.wantRecords(orders, "0:b=2")
}

func TestSweepWaitsForACommitInFlight(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	swept := make(chan struct{})
	_, err := r.store.Commits.Commit(r.Context(), []ledger.Chunk{r.upload(send{to: orders, records: []string{"a=1"}})}, func() {
		go func() {
			defer close(swept)
			w.collect()
		}()
		const waiting = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
		for deadline := time.Now().Add(3 * time.Second); r.number(waiting) == 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	})
	<-swept
	r.check(err)
	r.wantRecords(orders, "0:a=1")
}

func TestCompactorPausedPastTheSweepCannotCommit(t *testing.T) {
	r := newRig(t)
	orders, paused, other := r.topic("orders"), r.worker(), r.worker()
	r.write(orders, nil, ancient, "a=1", "b=2")
	paused.once("put", other.collect)
	paused.round()
	r.want("merged rows", r.number(`SELECT count(*) FROM slices WHERE tier > 0`), 0)
	paused.runUntilIdle()
	r.wantRecords(orders, "0:a=1", "1:b=2")
	r.wantNoGarbage()
}

func TestOfTwoCompactorsWithTheSameRowsOnlyOneReplacesThem(t *testing.T) {
	r := newRig(t)
	table, paused, other := r.compacted("table"), r.worker(), r.worker()
	r.produce(send{to: table, records: []string{"a=1"}}, send{to: table, records: []string{"a=2"}},
		send{to: r.topic("unfolded"), records: []string{strings.Repeat("x", 1000)}})
	r.shards = r.shards[:1]
	paused.once("put", func() { other.round(); other.round() })
	paused.round()
	r.wantRecords(table, "1:a=2")
}

// A sealed bucket takes no new object of the archive.
type sealed struct{ *hooked }

func (sealed) Create(context.Context, string, []byte) error { return fs.ErrPermission }

func TestNothingIsDeletedUntilTheArchiveHasWhatFreedIt(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	merged := r.write(orders, nil, ancient, "a=1")
	orphan := r.upload(send{to: orders, records: []string{"b=2"}}).Segment
	w.use(sealed{w.hooked})
	for range 3 {
		w.round()
		w.collect()
	}
	r.want("dead segments", r.number(`SELECT count(*) FROM segments WHERE dead`), 1)
	r.want("the dead segment and the orphan are there", []bool{r.exists(merged), r.exists(orphan)}, []bool{true, true})

	w.use(w.hooked)
	w.runUntilIdle()
	r.want("either is there", r.exists(merged) || r.exists(orphan), false)
}

// eachKindOfGarbage runs a test for a dead segment and for an orphan. task is the one that deletes it.
func eachKindOfGarbage(t *testing.T, test func(r *rig, w *worker, garbage segment.ID, task func(context.Context) error)) {
	t.Run("dead", func(t *testing.T) {
		r := newRig(t)
		merged, w := r.write(r.topic("orders"), nil, ancient, "a=1"), r.worker()
		w.round()
		_, err := r.store.Compaction.DeadSegments(r.Context(), 0, 1) // This begins the grace period.
		r.check(err)
		test(r, w, merged, w.deleteDead)
	})
	t.Run("orphan", func(t *testing.T) {
		r := newRig(t)
		orphan, w := r.upload(send{to: r.topic("orders"), records: []string{"a=1"}}).Segment, r.worker()
		test(r, w, orphan, w.deleteOrphans)
	})
}

func TestDeletionWaitsForAnotherProcessToArchiveAndLetsItSpendTheReserve(t *testing.T) {
	eachKindOfGarbage(t, func(r *rig, w *worker, garbage segment.ID, task func(context.Context) error) {
		w.awaitArchive = newCompactor(w.cfg, w.store, w.bucket, nil).awaitArchive
		result := make(chan error, 1)
		go func() { result <- task(r.Context()) }()
		for len(result) == 0 && r.number(`SELECT wanted FROM archive`) == 0 {
			time.Sleep(time.Millisecond)
		}
		r.want("there before the archive has the change", r.exists(garbage), true)
		r.want("the reserve may be spent", r.number(`SELECT freeing FROM archive`), 1)

		r.check(archiver.New(archiver.Config{Store: r.store, Bucket: r.objects, Logger: r.logger()}).Flush(r.Context()))
		r.check(<-result)
		r.want("there afterwards", r.exists(garbage), false)
		r.want("merges and fences that the archive lacks", r.number(`SELECT count(*) FROM archive_changes WHERE name IN ('slices', 'writers')`), 0)
	})
}

func TestNothingIsDeletedOnTheWordOfAnEarlierIncarnation(t *testing.T) {
	eachKindOfGarbage(t, func(r *rig, w *worker, garbage segment.ID, task func(context.Context) error) {
		w.awaitArchive = func(ctx context.Context) error {
			recovering := w.store.ForRecovery().Incarnation
			r.check(recovering.Restore(ctx, func(context.Context) error { return nil }))
			w.store.Incarnation.Enter(recovering.Entered())
			return w.archive(ctx)
		}
		r.want("refused", errors.Is(task(r.Context()), metadata.ErrConflict), true)
		r.want("there", r.exists(garbage), true)
	})
}

func TestCopyOfTheDatabaseThatIsBehindDeletesNothing(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	r.check(w.archive(r.Context()))
	r.exec(`CREATE TABLE earlier AS SELECT number, id FROM archive`)
	unknown := r.upload(send{to: orders, records: []string{"committed by the original"}}).Segment
	r.check(w.archive(r.Context()))
	r.exec(`UPDATE archive SET (number, id) = (TABLE earlier)`)
	w.collect()
	r.want("the segment that it does not know is there", r.exists(unknown), true)
	r.want("told to restore", strings.Contains(r.logged.String(), "silt restore"), true)
}

func TestCopyDeletesNothingOnceAnOriginalOfThePreviousReleaseHasDeleted(t *testing.T) {
	eachKindOfGarbage(t, func(r *rig, _ *worker, garbage segment.ID, task func(context.Context) error) {
		marker, err := r.objects.Get(r.Context(), "cluster.json")
		r.check(err)
		r.check(r.objects.Put(r.Context(), "cluster.json", bytes.Replace(marker, []byte(`"counter":0`), []byte(`"counter":1`), 1)))
		r.want("refused", strings.Contains(fmt.Sprint(task(r.Context())), "older than the bucket"), true)
		r.want("there", r.exists(garbage), true)
	})
}

func TestForeignFilesAreLeftAlone(t *testing.T) {
	r := newRig(t)
	key := segment.ID{Writer: 1, Number: 1}.Key()
	foreign := []string{"notes.txt", "old/" + key, "reserve/notes.txt", key + ".bak", segment.Folder + "notes.txt"}
	for _, key := range append(foreign, key) {
		r.check(r.objects.Put(r.Context(), key, []byte("x")))
	}
	r.worker().runUntilIdle()
	left := slices.DeleteFunc(r.objects.keys(""), func(key string) bool {
		return strings.HasPrefix(key, "reserve/0") || strings.HasPrefix(key, archive.Folder)
	})
	r.want("objects", left, append([]string{"cluster.json"}, foreign...))
}

func TestDamagedSegmentIsNamedAndKeptAndTheRestGoesOn(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"flipped": func(data []byte) []byte { data[len(data)-6] ^= 1; return data },
		"cut":     func(data []byte) []byte { return data[:len(data)-10] },
		"missing": func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			orders, healthy, w := r.compacted("orders"), r.topic("healthy"), r.worker()
			bad := r.write(orders, nil, ancient, "a=1", "a=2")
			r.write(healthy, nil, ancient, "b=1")
			good, err := r.objects.Get(r.Context(), bad.Key())
			r.check(errors.Join(err, r.objects.Put(r.Context(), bad.Key(), damage([]byte(string(good))))))
			w.runUntilIdle()
			r.want("named", strings.Contains(r.logged.String(), bad.Key()), true)
			r.want("tier of the healthy partition", r.number(`SELECT tier FROM slices WHERE partition_id = $1`, healthy.ID), 1)

			r.check(r.objects.Put(r.Context(), bad.Key(), good))
			r.wantRecords(orders, "0:a=1", "1:a=2")
			w.runUntilIdle()
			r.wantRecords(orders, "1:a=2")
		})
	}
}

func TestReaderInTheMiddleOfAFetchSurvivesAMerge(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	r.write(orders, nil, ancient, "a=1")
	r.write(orders, nil, ancient, "b=2")
	r.reads.once("get", w.runUntilIdle)
	r.want("records", r.read(orders, 1), []record{{0, "a=1"}, {1, "b=2"}})
	r.want("objects", len(r.objects.keys(segment.Folder)), 1)
}

func TestMergedSliceWithAWrongOffsetIsNotServed(t *testing.T) {
	r := newRig(t)
	orders, w := r.compacted("orders"), r.worker()
	r.write(orders, nil, ancient, "a=1", "b=1", "b=2", "c=1")
	w.runUntilIdle()
	r.objects.objects[r.objects.keys(segment.Folder)[0]][segment.HeaderSize+7] ^= 1
	_, err := r.reader.FirstAtOrAfter(r.Context(), orders, 0, time.Now())
	r.want("corrupt", errors.Is(err, segment.ErrCorrupt), true)
}

func TestLiveCompactorsShareTheShards(t *testing.T) {
	r := newRig(t)
	a, b := r.worker(), r.worker()
	r.check(errors.Join(a.renew(r.Context()), b.renew(r.Context()), a.renew(r.Context())))
	for shard := range ledger.Shard(ledger.Shards) {
		r.want("one owner", a.owns(shard) != b.owns(shard), true)
	}
	r.exec(`UPDATE compactors SET expires_at = now()`)
	r.check(a.renew(r.Context()))
	r.want("shards of the survivor", len(*a.shards.Load()), ledger.Shards)
}

func TestRowThatExpiresDuringItsMergeIsNotSubtractedTwice(t *testing.T) {
	r := newRig(t)
	orders, neighbour, paused, other := r.topic("orders"), r.topic("neighbour"), r.worker(), r.worker()
	r.shards = r.shards[:1]
	r.produce(send{to: orders, records: []string{"a=1"}}, send{to: neighbour, records: []string{"b=2"}})
	paused.once("put", func() {
		r.configure("orders", "retention.ms", "1")
		other.round()
	})
	paused.round()
	r.want("rows", r.number(`SELECT count(*) FROM slices WHERE partition_id = $1`, orders.ID), 0)
	paused.runUntilIdle()
	r.wantRecords(neighbour, "0:b=2")
}
