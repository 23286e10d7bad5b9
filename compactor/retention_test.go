package compactor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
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
	w.settle()
	r.want("segments", r.number(`SELECT count(*) FROM segments`), 1)

	r.configure("expiring", "retention.ms", "1000")
	r.check(r.store.DeleteTopic(r.Context(), r.store.Topic("deleted").ID))
	_, err := r.store.Trim(r.Context(), []metadata.Trim{{Partition: trimmed, Before: 1}})
	r.check(err)
	w.settle()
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
	r.worker().settle()
	r.wantRecords(orders, "1:b=without a timestamp", "2:c=3")
}

func TestRetentionBytesAreAlwaysLeft(t *testing.T) {
	for _, mergedFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("merged first: ", mergedFirst), func(t *testing.T) {
			r := newRig(t)
			orders, w := r.topic("orders"), r.worker()
			for range 100 {
				r.write(orders, nil, ancient, "a=1") // A batch of 70 bytes.
			}
			if mergedFirst {
				w.settle()
			}
			r.configure("orders", "retention.bytes", "701")
			w.settle()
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
	w.settle()
	bytes := r.number(`SELECT sum(bytes) FROM slices`)
	gets := 0
	w.after = func(op string) error {
		if op == "get" {
			gets++
		}
		return nil
	}

	r.configure("orders", "retention.bytes", fmt.Sprint(bytes/2+1))
	w.settle()
	r.want("GETs", gets, 1)
	r.want("start, with one byte too few to drop", r.log(orders).Start, ledger.Offset(0))

	r.configure("orders", "retention.bytes", fmt.Sprint(bytes/2))
	w.settle()
	r.want("start", r.log(orders).Start, ledger.Offset(1))
}

func TestCompactorPausedWhileAPolicyIsRelaxedDeletesNothing(t *testing.T) {
	r := newRig(t)
	orders, table, w := r.topic("orders"), r.topic("table", "min.cleanable.dirty.ratio", "0"), r.worker()
	r.write(orders, nil, ancient, "a=1")
	r.write(orders, nil, future, "b=2")
	r.write(table, nil, ancient, "a=1", "a=2")
	w.settle()

	r.configure("orders", "retention.ms", "1000")
	w.once("get", func() { r.configure("orders", "retention.ms", "-1") })
	w.settle()
	r.wantRecords(orders, "0:a=1", "1:b=2")

	r.configure("table", "cleanup.policy", "compact")
	w.once("put", func() { r.configure("table", "cleanup.policy", "delete") })
	w.settle()
	r.wantRecords(table, "0:a=1", "1:a=2")
}
