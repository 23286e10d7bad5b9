package compactor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

func TestExpiredBytesLeaveASegmentThatTheyShareWithOthers(t *testing.T) {
	r := newRig(t)
	kept, expiring, deleted, trimmed := r.topic("kept"), r.topic("expiring"), r.topic("deleted"), r.topic("trimmed")
	r.write(kept, nil, ancient, "a="+strings.Repeat("x", 1000))
	r.write(expiring, nil, ancient, "a=secret")
	r.write(expiring, nil, future, "b=2")
	r.write(deleted, nil, ancient, "a=secret")
	r.write(trimmed, nil, ancient, "a=secret", "b=2")
	w := r.worker()
	w.runUntilIdle()
	r.want("segments", r.number(`SELECT count(*) FROM segments`), 1)

	r.configure("expiring", "retention.ms", "1000")
	r.deleteTopic("deleted")
	_, err := r.store.Topics.Trim(r.Context(), []journal.Trim{{Partition: trimmed, Before: 1}})
	r.check(err)
	w.runUntilIdle()
	r.want("in the bucket", r.objects.holds("secret"), false)
	r.wantRecords(expiring, "1:b=2")
	r.wantRecords(trimmed, "1:b=2")
	r.want("kept", len(r.read(kept, 1)), 1)
	r.wantNoGarbage()
}

func TestExpiryStopsAtTheFirstRecordThatHasNotExpired(t *testing.T) {
	r := newRig(t)
	orders := r.topic("orders", "retention.ms", "3600000")
	r.write(orders, nil, ancient, "a=1")
	r.write(orders, nil, -1, "b=without a timestamp")
	r.write(orders, nil, ancient, "c=3")
	r.worker().round()
	r.wantRecords(orders, "1:b=without a timestamp", "2:c=3")
	r.worker().runUntilIdle()
	r.wantRecords(orders, "1:b=without a timestamp", "2:c=3")
}

const day = 24 * time.Hour

func ago(d time.Duration) int64 { return time.Now().Add(-d).UnixMilli() }

// writeInThePast writes a record into an unmerged row, as if it had been committed at committedAt.
func (r *rig) writeInThePast(p ledger.Partition, committedAt, timestamp int64, record string) {
	r.Helper()
	_, verdicts := r.produce(send{to: p, timestamp: timestamp, records: []string{record}})
	r.fold()
	rows, err := r.store.Compaction.RowsAfter(r.Context(), []journal.PartitionOffset{{Partition: p.ID, Offset: verdicts[0].Offset}}, 1)
	r.check(err)
	rows[0].Slices[0].CommittedAt = committedAt
	_, err = r.db.Exec(r.Context(), `UPDATE slices SET committed_at = $1, packed = $2 WHERE partition_id = $3 AND end_offset = $4`,
		committedAt, ledger.PackSlices(rows[0].Slices), p.ID, rows[0].End())
	r.check(err)
}

func TestBackfilledRecordStaysForRetentionOrSegmentTimeWhicheverIsLess(t *testing.T) {
	for _, shortened := range []string{"retention.ms", "segment.ms"} {
		t.Run(shortened, func(t *testing.T) {
			r := newRig(t)
			week := fmt.Sprint(7 * day.Milliseconds())
			orders, w := r.topic("orders", "retention.ms", week, "segment.ms", week), r.worker()
			r.writeInThePast(orders, ago(8*day), ago(30*day), "a=1")
			r.writeInThePast(orders, ago(2*day), ago(30*day), "b=2")
			r.write(orders, nil, ago(30*day), "c=3")
			w.runUntilIdle()
			r.wantRecords(orders, "1:b=2", "2:c=3")
			r.want("rows", r.number(`SELECT count(*) FROM slices`), 1)

			w.once("get", func() { t.Error("a slice was read, though none of it can go") })
			w.runUntilIdle()
			w.after = nil

			r.configure("orders", shortened, fmt.Sprint(day.Milliseconds()))
			w.runUntilIdle()
			r.wantRecords(orders, "2:c=3")
		})
	}
}

func TestMergingWithLaterCommitsKeepsNoRecordLonger(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders", "segment.ms", fmt.Sprint(7*day.Milliseconds())), r.worker()
	r.writeInThePast(orders, ago(6*day), ago(30*day), "a=backfilled")
	r.writeInThePast(orders, ago(5*day), ago(5*day), "b=ordinary")
	r.writeInThePast(orders, ago(3*day), ago(3*day), "c=ordinary")
	w.runUntilIdle()
	r.write(orders, nil, ago(30*day), "d=backfilled")
	w.sizes.fullSlice = int64(r.number(`SELECT sum(bytes) FROM slices`)) + 1 // So the merged row is merged again.
	w.runUntilIdle()
	r.want("rows", r.number(`SELECT count(*) FROM slices`), 1)

	r.configure("orders", "retention.ms", fmt.Sprint(4*day.Milliseconds()))
	w.runUntilIdle()
	r.wantRecords(orders, "2:c=ordinary", "3:d=backfilled")
	r.configure("orders", "retention.ms", fmt.Sprint(2*day.Milliseconds()))
	w.runUntilIdle()
	r.wantRecords(orders, "3:d=backfilled")
}

func TestBackfilledRecordStaysWhenKeyCompactionTakesTheYoungerOneInItsBatch(t *testing.T) {
	r := newRig(t)
	week := fmt.Sprint(7 * day.Milliseconds())
	table, w := r.compacted("table", "cleanup.policy", "compact,delete", "retention.ms", week, "segment.ms", week), r.worker()
	r.produce(send{to: table, timestamp: ago(30 * day), step: 30 * day, records: []string{"old=1", "young=1"}})
	r.write(table, nil, ago(0), "young=2")
	w.runUntilIdle()
	r.wantRecords(table, "0:old=1", "2:young=2")
}

func TestRowThatWasMergedWithoutArrivalsExpiresByItsTimestamps(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders", "segment.ms", fmt.Sprint(7*day.Milliseconds())), r.worker()
	r.writeInThePast(orders, ago(3*day), ago(3*day), "a=1")
	r.write(orders, nil, ago(0), "b=2")
	w.runUntilIdle()
	r.exec(`UPDATE slices SET arrivals = NULL`)
	r.configure("orders", "retention.ms", fmt.Sprint(2*day.Milliseconds()))
	w.runUntilIdle()
	r.wantRecords(orders, "1:b=2")
}

func TestRetentionBytesAreAlwaysLeft(t *testing.T) {
	for _, mergedFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("merged first: ", mergedFirst), func(t *testing.T) {
			r := newRig(t)
			orders, w := r.topic("orders", "segment.ms", "604800000"), r.worker() // segment.ms delays only retention by age, not by size.
			for range 100 {
				r.write(orders, nil, ancient, "a=1") // A batch of 70 bytes.
			}
			if mergedFirst {
				w.runUntilIdle()
			}
			r.configure("orders", "retention.bytes", "701")
			w.runUntilIdle()
			r.want("start", r.log(orders).Start, ledger.Offset(89))
			r.wantNoGarbage()
		})
	}
}

func TestSliceWhoseFirstBatchExceedsTheExcessIsReadOnceUntilThatChanges(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	large := "a=" + strings.Repeat("x", 1000)
	r.write(orders, nil, ancient, large, large)
	w.runUntilIdle()
	bytes := r.number(`SELECT sum(bytes) FROM slices`)
	gets := 0
	w.after = func(op string) error {
		if op == "get" {
			gets++
		}
		return nil
	}

	r.configure("orders", "retention.bytes", fmt.Sprint(bytes/2+1))
	w.runUntilIdle()
	r.want("GETs", gets, 1)
	r.want("start, with one byte too few to drop", r.log(orders).Start, ledger.Offset(0))

	r.configure("orders", "retention.bytes", fmt.Sprint(bytes/2))
	w.runUntilIdle()
	r.want("start", r.log(orders).Start, ledger.Offset(1))
}

func TestCompactorPausedWhileAPolicyIsRelaxedDeletesNothing(t *testing.T) {
	r := newRig(t)
	orders, table, w := r.topic("orders"), r.topic("table", "min.cleanable.dirty.ratio", "0"), r.worker()
	r.write(orders, nil, ancient, "a=1")
	r.write(orders, nil, future, "b=2")
	r.write(table, nil, ancient, "a=1", "a=2")
	w.runUntilIdle()

	r.configure("orders", "retention.ms", "1000")
	w.once("get", func() { r.configure("orders", "retention.ms", "-1") })
	w.runUntilIdle()
	r.wantRecords(orders, "0:a=1", "1:b=2")

	r.configure("table", "cleanup.policy", "compact")
	w.once("put", func() { r.configure("table", "cleanup.policy", "delete") })
	w.runUntilIdle()
	r.wantRecords(table, "0:a=1", "1:a=2")
}
