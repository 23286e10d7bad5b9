package compactor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
)

const largeSlice = 500

// leaver returns a worker that leaves slices of largeSlice bytes in place.
func (r *rig) leaver() *worker {
	w := r.worker()
	w.sizes.largeSlice = largeSlice
	return w
}

// large returns a record that makes a large slice by itself.
func large(key, value string) string { return key + "=" + value + strings.Repeat(".", largeSlice) }

func one(to ledger.Partition, record string) send { return send{to: to, records: []string{record}} }

func (r *rig) wantInPlace(rows int) {
	r.Helper()
	r.want("rows in place", r.number(`SELECT count(*) FROM slices JOIN segments USING (writer, number) WHERE NOT merged`), rows)
	r.want("unmerged rows", r.number(`SELECT count(*) FROM slices WHERE tier = 0`), 0)
}

func (r *rig) commit(chunk ledger.Chunk) {
	r.Helper()
	_, err := r.store.Commits.Commit(r.Context(), []ledger.Chunk{chunk}, func() {})
	r.check(err)
}

func TestLargeSlicesStayWhereTheyAreWithoutARequest(t *testing.T) {
	r := newRig(t)
	a, b, w := r.topic("a"), r.topic("b"), r.leaver()
	r.produce(one(a, large("a", "0")), one(b, large("b", "0")))
	r.produce(one(a, large("a", "1")), one(b, large("b", "1")))
	w.after = func(op string) error {
		t.Errorf("the compactor made a %s", op)
		return nil
	}
	w.round()
	w.after = nil
	w.runUntilIdle()
	r.wantInPlace(4)
	r.wantRecords(a, "0:"+large("a", "0"), "1:"+large("a", "1"))
	r.wantRecords(b, "0:"+large("b", "0"), "1:"+large("b", "1"))
	r.wantNoGarbage()
}

func TestASegmentIsMergedUnlessAllOfItCanStay(t *testing.T) {
	for name, prepare := range map[string]func(r *rig, a send){
		"a small slice":     func(r *rig, a send) { r.produce(a, one(r.topic("b"), "k=v")) },
		"another retention": func(r *rig, a send) { r.produce(a, one(r.topic("b", "retention.ms", "9000000000000"), large("k", ""))) },
		"a compacted topic": func(r *rig, a send) { r.produce(a, one(r.topic("b", "cleanup.policy", "compact"), large("k", ""))) },
		"a batch that was refused": func(r *rig, a send) {
			chunk := r.upload(a, one(a.to, large("k", "refused")))
			chunk.Batches = chunk.Batches[:1]
			r.commit(chunk)
		},
		"a topic that is gone": func(r *rig, a send) {
			r.produce(a, one(r.topic("b"), large("k", "")))
			r.deleteTopic("b")
			r.worker().survey(r.Context())
		},
		"another compactor's slice": func(r *rig, a send) {
			r.produce(a, one(r.topic("b"), large("k", "")))
			r.shards = r.shards[:1]
		},
		"a release that knows of no such slices": func(r *rig, a send) {
			r.produce(a)
			r.exec(`UPDATE version_gate SET version = 1`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a := r.topic("a")
			prepare(r, one(a, large("a", "")))
			r.leaver().round()
			r.wantInPlace(0)
			r.wantRecords(a, "0:"+large("a", ""))
		})
	}
}

func TestAnAppendThatComesAfterItsSegmentWasLeftInPlaceLeavesTheBucket(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	r.write(a, nil, ancient, large("a", "0"))
	key := r.write(a, nil, ancient, large("a", "1")).Key()
	w.runUntilIdle()
	r.wantInPlace(2)
	r.objects.objects[key] = append(r.objects.objects[key], "never committed"...)
	w.runUntilIdle()
	r.wantInPlace(1)
	r.want("the bucket has the extra bytes", r.objects.holds("never committed"), false)
	r.wantRecords(a, "0:"+large("a", "0"), "1:"+large("a", "1"))
}

func TestTheSlicesOfASpooledSegmentAccountForAllItsChunks(t *testing.T) {
	r := newRig(t)
	a, b := r.topic("a"), r.topic("b")
	id := r.store.Segments.NextSegment()
	data := segment.Opening(id)
	rows := []ledger.Row{{Partition: a}, {Partition: b}}
	for offset := range ledger.Offset(2) {
		chunk := r.upload(one(a, large("a", "")), one(b, large("b", "")))
		for i, stored := range chunk.Batches {
			rows[i].Slices = append(rows[i].Slices, ledger.Slice{
				Start: offset, End: offset + 1, Segment: id, Spooled: true, SegmentBytes: int64(len(data)) + chunk.Bytes,
				Position: int64(len(data)) + stored.Position, Length: stored.Length,
			})
		}
		data = append(data, r.objects.objects[chunk.Segment.Key()]...)
	}
	tallies := plan.TallyLarge(rows, largeSlice, func(ledger.PartitionID) topicconfig.Settings { return keepEverything })
	r.want("the size that the slices account for", tallies[id].SegmentBytes, int64(len(data)))
}

func TestLaterMergesGoAroundSlicesInPlace(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	for i := range 4 {
		r.write(a, nil, ancient, large("a", fmt.Sprint(i)))
	}
	w.runUntilIdle()
	r.write(a, nil, ancient, "small=1")
	w.runUntilIdle()
	r.wantInPlace(4)
}

func TestARowIsSplitAroundTheSlicesThatStay(t *testing.T) {
	r := newRig(t)
	a, b, by, w := r.topic("a"), r.topic("b"), r.transactor("t"), r.leaver()
	huge := large("a", strings.Repeat("x", 4*largeSlice))
	r.write(a, by, ancient, huge)
	r.end(by, true)
	r.produce(one(a, "beside=b"), one(b, "k=v"))
	r.write(a, nil, ancient, huge)
	r.produce(one(a, "last=1"), one(b, "k=w"))
	w.runUntilIdle()
	r.wantInPlace(2)
	r.wantRecords(a, "0:"+huge, "2:beside=b", "3:"+huge, "4:last=1")
	r.wantNoGarbage()
}

func TestASegmentThatARoundEndsInStaysInTheNext(t *testing.T) {
	r := newRig(t)
	a, b, w := r.topic("a"), r.topic("b"), r.leaver()
	w.sizes.roundRows = 6 // Three rows, of one slice each.
	for range 3 {
		r.produce(one(a, large("a", "")), one(b, large("b", "")))
		r.fold()
	}
	r.exec(`UPDATE slices SET committed_at = end_offset`) // Two commits can have the same millisecond.
	w.runUntilIdle()
	r.wantInPlace(6)
}

func TestAChunksSlicesOfOnePartitionBecomeOneAndAReaderThatHasTheFirstGoesOn(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	w.sizes.roundBytes = 1 << 30
	// The cache is too small to load the whole segment into its tail, so it keeps single slices.
	r.reader = reader.New(reader.Config{Views: r.store.Views, Index: r.store.Index, Bucket: r.reads, CacheBytes: 8 << 20, Logger: r.logger()})
	r.background(r.reader.Run)
	value := strings.Repeat("x", 600<<10) // A commit joins no two of these.
	r.produce(one(a, "a="+value), one(a, "b="+value), one(a, "c="+value))
	r.fold()
	r.want("rows", r.number(`SELECT count(*) FROM slices`), 3)
	results, release := r.reader.Fetch(t.Context(), reader.Fetch{Wants: []reader.Want{{Partition: a, MaxBytes: 1}}, Arrived: time.Now(), MaxBytes: 1})
	release()
	r.check(results[0].Err)
	w.round()
	r.wantInPlace(1)
	r.want("records", len(r.read(a, 1<<20)), 3)
}

func TestBytesThatDieInPlaceLeaveTheBucket(t *testing.T) {
	const hour = "3600000"
	for name, kill := range map[string]func(r *rig, p ledger.Partition){
		"retention.ms":    func(r *rig, _ ledger.Partition) { r.configure("dies", "retention.ms", hour) },
		"retention.bytes": func(r *rig, _ ledger.Partition) { r.configure("dies", "retention.bytes", "1") },
		"key compaction":  func(r *rig, _ ledger.Partition) { r.configure("dies", "cleanup.policy", "compact") },
		"DeleteTopics":    func(r *rig, _ ledger.Partition) { r.deleteTopic("dies") },
		"DeleteRecords": func(r *rig, p ledger.Partition) {
			_, err := r.store.Topics.Trim(r.Context(), []journal.Trim{{Partition: p, Before: 1}})
			r.check(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			stays, dies, w := r.topic("stays"), r.topic("dies"), r.leaver()
			later := send{to: dies, timestamp: future, records: []string{large("k", "later")}}
			r.produce(one(stays, large("k", "kept")), one(dies, large("k", "secret")))
			r.produce(later)
			r.produce(later)
			w.runUntilIdle()
			r.wantInPlace(4)
			kill(r, dies)
			w.runUntilIdle()
			r.want("the bucket has the dead record", r.objects.holds("secret"), false)
			r.wantRecords(stays, "0:"+large("k", "kept"))
			r.wantNoGarbage()
		})
	}
}

func TestABatchWithoutATimestampDoesNotExpireWithAnOldOneInItsChunk(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	r.produce(one(a, large("k", "old")), send{to: a, timestamp: -1, records: []string{large("k", "undated")}})
	w.runUntilIdle()
	r.configure("a", "retention.ms", "3600000")
	w.runUntilIdle()
	r.wantRecords(a, "1:"+large("k", "undated"))
}

func TestAnExpiredBatchInPlaceDoesNotWaitForTheRestOfItsSlice(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	r.produce(
		send{to: a, timestamp: ago(10 * day), records: []string{large("k", "secret")}},
		send{to: a, timestamp: future, records: []string{large("k", "kept")}},
	)
	w.runUntilIdle()
	r.wantInPlace(1)

	gets := w.countGets()
	r.configure("a", "retention.ms", fmt.Sprint(30*day.Milliseconds()))
	w.runUntilIdle()
	r.wantInPlace(1)
	r.want("GETs while nothing has expired", gets.Load(), int64(1))

	r.configure("a", "retention.ms", fmt.Sprint(7*day.Milliseconds()))
	w.runUntilIdle()
	r.wantRecords(a, "1:"+large("k", "kept"))
	r.want("the bucket has the dead record", r.objects.holds("secret"), false)
	r.wantNoGarbage()
}

func TestASliceInPlaceThatSoonExpiresWholeIsNotLoaded(t *testing.T) {
	const now, retention, slack = 10_000, 1000, 100
	for newest, loaded := range map[int64]bool{now - retention + slack - 1: false, now - retention + slack: true} {
		unmerged := ledger.Rows(ledger.Partition{}, []ledger.Slice{{End: 1, Length: 1, MaxTimestamp: newest, CommittedAt: 1}})
		rows := plan.LeaveInPlace(unmerged, func(segment.ID) bool { return true }).New
		limits := plan.NewRetention(topicconfig.Settings{RetentionMs: retention, RetentionBytes: -1}, 1, now, slack)
		if got := limits.Expire(rows, 0).Inside != nil; got != loaded {
			t.Errorf("with a newest timestamp of %d: loaded is %v, want %v", newest, got, loaded)
		}
	}
}

func TestRetentionBySizeCutsInsideASliceInPlace(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	r.produce(one(a, large("k", "secret")), one(a, large("k", "kept")))
	w.runUntilIdle()
	r.wantInPlace(1)
	r.configure("a", "retention.bytes", "100")
	w.runUntilIdle()
	r.wantRecords(a, "1:"+large("k", "kept"))
	r.want("the bucket has the dead record", r.objects.holds("secret"), false)
}

func TestAMergeThatLoadedSlicesBeforeTheyWereLeftInPlaceIsDropped(t *testing.T) {
	r := newRig(t)
	a, merger, leaver := r.topic("a"), r.worker(), r.leaver()
	r.write(a, nil, ancient, large("a", ""))
	merger.once("put", leaver.round)
	merger.runUntilIdle()
	r.wantInPlace(1)
	r.wantNoGarbage()
}

func TestASalvageStillKnowsAnExpiredWriterWhoseSegmentsAllStayed(t *testing.T) {
	r := newRig(t)
	id := r.write(r.topic("a"), nil, ancient, large("a", ""))
	r.leaver().round()
	r.wantInPlace(1)
	r.exec(`DELETE FROM writers`)
	jump, err := r.store.Jumps.Next(t.Context())
	r.check(err)
	r.want("known", jump.Known[id.Writer], true)
}

func TestSiltCheckAddsUpTheLiveBytesOfASegmentInPlace(t *testing.T) {
	r := newRig(t)
	a, w := r.topic("a"), r.leaver()
	id := r.write(a, nil, ancient, large("a", ""))
	w.runUntilIdle()
	r.wantInPlace(1)
	check := func() (found string) {
		opts := audit.Options{Deep: true, Progress: unwatched{}, Found: func(damage string) { found += damage }}
		_, err := audit.Check(t.Context(), audit.Cluster{Store: r.store, Bucket: r.objects}, opts)
		r.check(err)
		return found
	}
	r.want("a sound segment is blamed", strings.Contains(check(), segment.Folder), false)
	r.exec(`UPDATE segments SET live_bytes = live_bytes - 1`)
	r.want("a wrong count is blamed", strings.Contains(check(), id.Key()), true)
}

type unwatched struct{}

func (unwatched) Begin(string, int64) {}
func (unwatched) Advance(int64)       {}
