package compactor

import (
	"fmt"
	"testing"
	"time"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/batch"
)

func TestOpenOrAbortedRecordSupersedesNothing(t *testing.T) {
	r := newRig(t)
	table, w, txn := r.compacted("table", "delete.retention.ms", "0"), r.worker(), r.transactor("a")
	r.write(table, nil, ancient, "k=committed")
	r.write(table, txn, ancient, "k=aborted")
	r.write(table, nil, ancient, "other=1")
	w.runUntilIdle()
	r.wantRecords(table, "0:k=committed")
	r.end(txn, false)
	r.write(table, nil, ancient, "last=1")
	w.runUntilIdle()
	r.wantRecords(table, "0:k=committed", "2:other=1", "4:last=1")
	r.want("in the bucket", r.objects.holds("aborted"), false)
	r.want("aborted rows", r.number(`SELECT count(*) FROM aborted`), 0)
}

func TestTombstoneAndMarkerWaitForBothDeleteRetentionAndGrace(t *testing.T) {
	for name, hold := range map[string]struct {
		retention string
		grace     time.Duration
	}{"retention": {"3600000", 0}, "grace": {"0", time.Hour}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			table, w, txn := r.compacted("table", "delete.retention.ms", hold.retention), r.worker(), r.transactor("a")
			w.cfg.DeleteGrace = hold.grace
			r.write(table, txn, ancient, "k=aborted")
			r.end(txn, false)
			r.write(table, nil, ancient, "k=1", "k")
			for i := range 4 {
				r.write(table, nil, ancient, fmt.Sprint("last=", i))
				w.runUntilIdle()
			}
			r.wantRecords(table, "3:k", "7:last=3")
			r.exec(`UPDATE cleanings SET ripening_since = ripening_since - 7200000`)
			w.runUntilIdle()
			r.wantRecords(table, "7:last=3")
			r.want("aborted rows, whose marker's own time has not passed", r.number(`SELECT count(*) FROM aborted`), 1)
		})
	}
}

func TestLastBatchStaysEvenIfItIsATombstone(t *testing.T) {
	r := newRig(t)
	table := r.compacted("table", "delete.retention.ms", "0")
	r.write(table, nil, ancient, "k=1", "k")
	r.worker().runUntilIdle()
	r.wantRecords(table, "1:k")
}

func TestReaderCrossesSlicesThatCompactionHasEmptied(t *testing.T) {
	r := newRig(t)
	table, w := r.compacted("table"), r.worker()
	w.sizes.fullSlice, w.sizes.draftRows = 1, 1
	r.write(table, nil, ancient, "first=1")
	for range 70 { // More rows than one lookup takes.
		r.fold()
		r.write(table, nil, ancient, "k=old")
	}
	r.fold()
	r.write(table, nil, ancient, "k=last")
	w.runUntilIdle()
	r.want("empty rows", r.number(`SELECT count(*) FROM slices WHERE bytes = 0`), 70)
	r.want("records", r.read(table, 1), []record{{0, "first=1"}, {71, "k=last"}})
}

func TestBatchWhoseKeysOverflowTheMemoryIsCompacted(t *testing.T) {
	r := newRig(t)
	table, w := r.compacted("table"), r.worker()
	w.sizes.keys = 1000
	var want []string
	for round := range 2 {
		s := send{to: table, codec: batch.LZ4}
		for key := range 200 {
			s.records = append(s.records, fmt.Sprint(key, "=", round))
			if round == 1 {
				want = append(want, fmt.Sprint(200+key, ":", key, "=1"))
			}
		}
		r.produce(s)
	}
	w.runUntilIdle()
	r.wantRecords(table, want...)
}

func TestLagsAndDirtyRatioSayWhenKeysAreCompacted(t *testing.T) {
	r := newRig(t)
	table, w := r.compacted("table", "min.cleanable.dirty.ratio", "0.5"), r.worker()
	r.write(table, nil, ancient, "a=1", "b=1", "c=1", "d=1")
	w.runUntilIdle()
	r.write(table, nil, ancient, "a=2")
	w.runUntilIdle()
	r.wantRecords(table, "0:a=1", "1:b=1", "2:c=1", "3:d=1", "4:a=2")
	r.configure("table", "max.compaction.lag.ms", "7200000")
	w.runUntilIdle()
	r.wantRecords(table, "1:b=1", "2:c=1", "3:d=1", "4:a=2")

	r.configure("table", "min.compaction.lag.ms", "3600000")
	r.write(table, nil, ancient, "b=2")
	w.round()
	r.write(table, nil, time.Now().UnixMilli(), "c=young")
	w.runUntilIdle()
	r.wantRecords(table, "2:c=1", "3:d=1", "4:a=2", "5:b=2", "6:c=young")
}

func TestRecordWithoutATimestampWaitsTheMinimumLagFromItsCommit(t *testing.T) {
	r := newRig(t)
	table, w := r.compacted("table", "min.compaction.lag.ms", "3600000"), r.worker()
	r.write(table, nil, -1, "a=1", "a=2")
	w.runUntilIdle()
	r.wantRecords(table, "0:a=1", "1:a=2")
	r.configure("table", "min.compaction.lag.ms", "1")
	w.runUntilIdle()
	r.wantRecords(table, "1:a=2")
}

func TestPassThatIsDueStopsBeforeAnOpenTransaction(t *testing.T) {
	r := newRig(t)
	table, w, txn := r.topic("table", "min.cleanable.dirty.ratio", "0"), r.worker(), r.transactor("a")
	r.write(table, nil, ancient, "k=1", "k=2")
	w.runUntilIdle()
	r.write(table, nil, ancient, "other=1") // So the stable offset lies inside the next row.
	r.write(table, txn, ancient, "k=open")
	w.runUntilIdle()
	r.configure("table", "cleanup.policy", "compact")
	w.runUntilIdle()
	r.wantRecords(table, "1:k=2", "2:other=1")
}

func TestMarkerStaysAsLongAsARecordOfItsTransaction(t *testing.T) {
	r := newRig(t)
	table, w, txn := r.compacted("table", "delete.retention.ms", "0"), r.worker(), r.transactor("a")
	hasMarker := func() bool {
		wants := []reader.Want{{Partition: table, Offset: 1, MaxBytes: 1}}
		results, release := r.reader.Fetch(r.Context(), reader.Fetch{Wants: wants, Arrived: time.Now(), MaxBytes: 1})
		defer release()
		r.check(results[0].Err)
		return results[0].Batches[0].Control()
	}
	r.write(table, txn, ancient, "k=1")
	r.end(txn, true)
	for range 3 { // Each tombstone causes another pass, in which the marker has waited long enough to be removed.
		r.write(table, nil, ancient, "other", "last=1")
		w.runUntilIdle()
	}
	r.want("the marker is there", hasMarker(), true)
	r.write(table, nil, ancient, "k=2")
	w.runUntilIdle()
	r.want("it is there without its record", hasMarker(), false)
}
