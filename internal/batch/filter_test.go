package batch_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

// consume reads a batch as franz-go does, and returns the offset that it would fetch next.
func consume(t rapid.TB, b batch.Batch) (records []*kgo.Record, next int64) {
	t.Helper()
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatalf("franz-go cannot read the batch: %v", fetched.Err)
	}
	return fetched.Records, next
}

// mustFilter keeps the chosen offset deltas, and checks that a consumer sees no change except that the other records are gone.
func mustFilter(t rapid.TB, b batch.Batch, chosen func(delta int32) bool) batch.Batch {
	t.Helper()
	original, calls := slices.Clone(b), int32(0)
	filtered, err := b.Filter(func(r batch.Record) bool { calls++; return chosen(r.OffsetDelta) })
	if err != nil || calls != b.Count() || !bytes.Equal(b, original) {
		t.Fatalf("%d calls for %d records, error %v, or the original changed", calls, b.Count(), err)
	}
	want, wantNext := consume(t, b)
	want = slices.DeleteFunc(want, func(r *kgo.Record) bool { return !chosen(int32(r.Offset - b.BaseOffset())) })
	if (filtered == nil) != (len(want) == 0) {
		t.Fatalf("got %d bytes for %d records", len(filtered), len(want))
	}
	if filtered == nil {
		return nil
	}
	if same := &filtered[0] == &b[0]; same != (len(want) == int(b.Count())) {
		t.Fatalf("kept %d of %d records, and got the same batch: %v", len(want), b.Count(), same)
	}
	if got, next := consume(t, filtered); !reflect.DeepEqual(got, want) || next != wantNext {
		t.Fatalf("%d records up to offset %d differ from the %d up to %d", len(got), next, len(want), wantNext)
	}
	if _, rest, err := batch.Split(filtered); err != nil || len(rest) > 0 || filtered.Verify() != nil ||
		filtered.BaseSequence() != b.BaseSequence() || filtered.LastOffsetDelta() != b.LastOffsetDelta() {
		t.Fatalf("the header %x is wrong (%v)", filtered[:batch.HeaderSize], err)
	}
	newest := slices.MaxFunc(want, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	wantMax := newest.Timestamp.UnixMilli()
	delta, _, found, err := filtered.FirstAtOrAfter(wantMax, 0)
	if filtered.MaxTimestamp() != wantMax || err != nil || !found || b.BaseOffset()+int64(delta) != newest.Offset {
		t.Fatalf("max timestamp %d at delta %d (%v), want %d", filtered.MaxTimestamp(), delta, err, wantMax)
	}
	return filtered
}

func TestFilterRemovesOnlyWhatItIsToldToAgainAndAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec, rules := anySpec.Draw(t, "spec"), defaultRules()
		spec.ProducerID, spec.Epoch, spec.Sequence, spec.Transactional = 7, 3, 40, rapid.Bool().Draw(t, "transactional")
		rules.LogAppendTime = rapid.Bool().Draw(t, "log append time")
		b, err := batch.Accept(batchtest.Build(spec), rules)
		if err != nil {
			t.Fatal(err)
		}
		b.SetBaseOffset(1 << 40)
		for round := 0; round < 3 && b != nil; round++ {
			dropped := rapid.SliceOfN(rapid.Bool(), len(spec.Records), len(spec.Records)).Draw(t, "dropped")
			b = mustFilter(t, b, func(delta int32) bool { return !dropped[delta] })
		}
	})
}

func TestFilterRecompressesBatchesOfAnySize(t *testing.T) {
	for name, records := range map[string][]batchtest.Record{
		"tiny":                         make([]batchtest.Record, 4),
		"many blocks":                  textRecords(3000, 100),
		"beyond an ordinary workspace": slices.Repeat([]batchtest.Record{{Value: make([]byte, 3<<20)}}, 4),
	} {
		for _, codec := range codecs {
			t.Run(name+"/"+codec.String(), func(t *testing.T) {
				b := batchtest.Build(batchtest.Spec{Codec: codec, Records: records})
				b = mustFilter(t, b, func(delta int32) bool { return delta != 1 })
				b = mustFilter(t, b, func(delta int32) bool { return delta == 2 })
				b = mustFilter(t, b, func(int32) bool { return true })
				mustFilter(t, b, func(int32) bool { return false })
			})
		}
	}
}

func TestEachRecordTellsNullFromEmpty(t *testing.T) {
	want := []batch.Record{{}, {OffsetDelta: 1, Key: []byte{}, Tombstone: true}, {OffsetDelta: 2, Key: []byte("k")}}
	for _, codec := range codecs {
		b := batchtest.Build(batchtest.Spec{Codec: codec, Records: []batchtest.Record{
			{Value: []byte("v")}, {Key: []byte{}, Timestamp: now}, {Key: []byte("k"), Value: []byte{}},
		}})
		var got []batch.Record
		err := b.EachRecord(func(r batch.Record) {
			r.Key = bytes.Clone(r.Key)
			got = append(got, r)
		})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %#v (%v), want %#v", codec, got, err, want)
		}
	}
}

func TestDamagedBatchesAreNeitherVisitedNorFiltered(t *testing.T) {
	sound := timed(batch.Uncompressed, 1, 2)
	for name, b := range map[string]batch.Batch{
		"wrong CRC":      patched(sound, len(sound)-2, 'x'),
		"count too high": forged(func(d *kmsg.RecordBatch) { d.NumRecords = 3 }),
		"count too low":  forged(func(d *kmsg.RecordBatch) { d.NumRecords = 1 }),
		"not gzip":       holding(batch.Gzip, []byte("plain text, as it happens")),
	} {
		_, err := b.Filter(func(r batch.Record) bool { return r.OffsetDelta > 0 })
		if err == nil || b.EachRecord(func(batch.Record) {}) == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}
