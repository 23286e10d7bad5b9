package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/testkit/wire"
)

func TestCompactionKeepsEachKeysNewestRecordInEveryCodec(t *testing.T) {
	t.Parallel()
	for _, codec := range wire.Codecs {
		t.Run(codec.String(), func(t *testing.T) {
			t.Parallel()
			l := newKeyedLog(t)
			l.codec = codec
			l.put("a=1", "b=1", "a=2", "c=1", "d=1")
			l.put("a=3", "d=2")
			l.put("=1", "A=1", "aa=1", "=2")
			l.put("d=3", "a=4")
			l.compactsTo("b=1", "c=1", "A=1", "aa=1", "=2", "d=3", "a=4")

			first := l.batchesFrom(l.partition, 0)[0]
			want(t, "codec", first.CodecID(), codec.ID())
			want(t, "base offset", first.FirstOffset, 0)
			want(t, "last offset delta", first.LastOffsetDelta, 4)
			want(t, "largest timestamp", first.MaxTimestamp, l.written[3].Timestamp)
		})
	}
}

// newLogWithGaps writes the batches 0-1, 2-4, 5, 6-7 and 8, of which compaction keeps the offsets 3, 7 and 8.
func newLogWithGaps(t *testing.T) *keyedLog {
	t.Helper()
	l := newKeyedLog(t)
	l.put("a=1", "b=1")
	l.put("a=2", "c=1", "b=2")
	l.put("a=3")
	l.put("b=3", "a=4")
	l.put("b=4")
	l.compactsTo("c=1", "a=4", "b=4")
	return l
}

func TestAFetchAtARemovedOffsetGoesOnWithTheNextRecord(t *testing.T) {
	t.Parallel()
	l := newLogWithGaps(t)
	wantOffset(t, l.listOffset(l.partition, earliest), 0, -1)
	for offset, left := range []int{3, 3, 3, 3, 2, 2, 2, 2, 1, 0} {
		want(t, "entries", l.entries(int64(offset)), append([]string(nil), list("c=1", "a=4", "b=4")[3-left:]...))
	}
	for offset, base := range []int64{2, 2, 2, 2, 2, 6, 6, 6, 8} {
		want(t, "batches of a one-byte fetch", baseOffsets(t, l.fetch(l.from(int64(offset)).upTo(1))), []int64{base})
	}
}

func TestListOffsetsByTimeFindsOnlyRecordsThatCompactionKept(t *testing.T) {
	t.Parallel()
	l := newLogWithGaps(t)
	for offset, found := range []int64{3, 3, 3, 3, 7, 7, 7, 7, 8} {
		wantOffset(t, l.listOffset(l.partition, l.written[int64(offset)].Timestamp), found, l.written[found].Timestamp)
	}
}

func TestATombstoneOutlivesItsKeysRecordsUntilDeleteRetentionIsOver(t *testing.T) {
	t.Parallel()
	for config, left := range map[string][]string{
		"delete.retention.ms=3600000": list("a", "b=", "c=2", "never written"),
		dropTombstones:                list("b=", "c=2"),
	} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			l := newKeyedLog(t, config)
			l.put("a=1", "b=1", "c=1")
			l.put("a", "b=", "c")
			l.put("c=2", "never written")
			l.compactsTo(left...)

			witness := newKeyedLog(t, dropTombstones)
			witness.put("k")
			witness.compactsTo()
			l.put("d=1", "d=2")
			l.compactsTo(append(left, "d=2")...)
		})
	}
}

func TestATombstoneAtTheEndStays(t *testing.T) {
	t.Parallel()
	l, witness := newKeyedLog(t, dropTombstones), newKeyedLog(t, dropTombstones)
	l.put("a")
	witness.put("a")
	witness.compactsTo()
	want(t, "entries", l.entries(0), list("a"))
}

func TestCompactionLeavesTheEndOfTheLogAlone(t *testing.T) {
	t.Parallel()
	l := newKeyedLog(t, oneSegment)
	l.put("a=1", "b=1")
	l.put("a=2", "a=3")
	awaitCompaction(t)
	left := pick(noSegmentFiles, list("a=1", "b=1", "a=2", "a=3"), list("b=1", "a=2", "a=3"))
	eventually(t, "compaction", func() bool { return slices.Equal(l.entries(0), left) })
}

func TestCompactionWaitsUntilItsConfigsAllowIt(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		holds  string
		change configChange
	}{
		"the policy":                    {"cleanup.policy=delete", set("cleanup.policy", "compact")},
		"the minimum lag":               {"min.compaction.lag.ms=3600000", unset("min.compaction.lag.ms")},
		"the dirty ratio":               {"min.cleanable.dirty.ratio=1", set("min.cleanable.dirty.ratio", "0.1")},
		"the maximum lag beats a ratio": {"min.cleanable.dirty.ratio=1", set("max.compaction.lag.ms", "1")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newKeyedLog(t, tc.holds)
			l.catchUp()
			l.put("a=1", "a=2")
			l.put(filler)
			awaitCompaction(t)
			want(t, "entries", l.entries(0), list("a=1", "a=2"))

			wantCode(t, l.incrementalAlter(l.name, tc.change), noError)
			l.compactsTo("a=2")
		})
	}
}

func TestCompactAndDeleteAlsoRemovesAKeysOnlyRecordOnceItIsOld(t *testing.T) {
	t.Parallel()
	l := newKeyedLog(t, "cleanup.policy=compact,delete", keepAnHour)
	l.put("old=1", "a=1")
	l.awaitStart(l.partition, 2)
	l.catchUp()
	l.put("a=2", "b=1")
	l.put("a=3")
	l.put(filler)
	eventually(t, "compaction", func() bool { return slices.Equal(l.entries(2), list("b=1", "a=3")) })
	wantOffset(t, l.listOffset(l.partition, earliest), 2, -1)
	wantFetchError(t, l.fetch(l.from(1)), kerr.OffsetOutOfRange)
}

func TestAProducerGoesOnThoughCompactionRemovedAllItsRecords(t *testing.T) {
	t.Parallel()
	l := newKeyedLog(t)
	writer := l.newProducer()
	var sent []byte
	from := func(sequence int32) func(wire.Batch) int64 {
		return func(batch wire.Batch) int64 {
			sent = batch.From(writer.id, writer.epoch, sequence).Bytes()
			result := l.produce(l.partition, sent)
			wantCode(t, result.ErrorCode, noError)
			return result.BaseOffset
		}
	}
	l.store(list("a=1", "a=2"), from(0))
	l.put("a=3")
	l.compactsTo("a=3")
	want(t, "records in the first batch", l.batchesFrom(l.partition, 0)[0].NumRecords, pick[int32](noEmptyBatches, 0, 1))

	wantStoredAt(t, l.produce(l.partition, sent), 0)
	l.store(list("b=1"), from(2))
	want(t, "entries", l.entries(0), list("a=3", "b=1"))
}

func TestCompactionRemovesAbortedRecordsAndLetsThemReplaceNothing(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		l := newKeyedLog(t)
		l.put("a=1", "b=1", "c=1")
		l.putIn(x, "a=2", "b", "d=1")
		x.end(abort)
		l.putIn(x, "c=2")
		x.end(commit)
		l.compactsTo("a=1", "b=1", "Abort", "c=2", "Commit")
	})
}

func TestAMarkerGoesOnlyAfterItsRecords(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		l := newKeyedLog(t, dropTombstones)
		l.putIn(x, "a=1")
		x.end(commit)
		l.putIn(x, "b=1")
		x.end(abort)
		l.putIn(x, "a=2")
		x.end(commit)
		l.compactsTo("a=2", "Commit")
		// An aborted transaction that was listed without its marker would hide the producer's later records.
		want(t, "aborted transactions", len(l.fetchCommitted(l.from(0)).AbortedTransactions), 0)
	})
}

func TestCompactionStopsAtAnOpenTransaction(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(t *testing.T, x *transactor, o outcome) {
		l := newKeyedLog(t, "min.cleanable.dirty.ratio=1")
		l.put("a=1", "a=2", "k=1")
		l.put(filler)
		// Compact these first. Silt would not compact them once it had merged them into a slice with the open transaction.
		awaitCompaction(t)
		l.putIn(x, "k=2")
		l.put("b=1", "b=2")
		awaitCompaction(t)
		wantCode(t, l.incrementalAlter(l.name, set("min.cleanable.dirty.ratio", "0")), noError)
		l.compactsTo("a=2", "k=1", "k=2", "b=1", "b=2")

		x.end(o)
		l.compactsTo(map[outcome][]string{
			commit: list("a=2", "k=2", "b=2", "Commit"),
			abort:  list("a=2", "k=1", "b=2", "Abort"),
		}[o]...)
	})
}
