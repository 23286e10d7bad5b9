package batch_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

func TestReadsTheHeader(t *testing.T) {
	draft := batchtest.Draft(batchtest.Spec{
		ProducerID: 7, Epoch: 3, Sequence: 40, Transactional: true, Codec: batch.Zstd,
		Records: []batchtest.Record{{Timestamp: 9}, {Timestamp: 8}},
	})
	draft.FirstOffset = 100
	b := batchtest.Seal(draft)

	got := []any{
		b.BaseOffset(), b.Count(), b.LastOffsetDelta(), b.MaxTimestamp(),
		b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.Transactional(), b.Codec(),
	}
	want := []any{int64(100), int32(2), int32(1), int64(9), int64(7), int16(3), int32(40), true, batch.Zstd}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSplitCutsOnlyWholeBatches(t *testing.T) {
	a, b := timed(batch.Gzip, 1), timed(batch.Uncompressed, 2, 3)
	first, rest, err := batch.Split(slices.Concat(a, b))
	if err != nil || !bytes.Equal(first, a) || !bytes.Equal(rest, b) {
		t.Errorf("got %x and %x (%v)", first, rest, err)
	}

	broken := [][]byte{patched(a, 8, 0xff), patched(a, 8, 0x7f, 0xff, 0xff, 0xff), patched(a, 11, 48)}
	for size := range a {
		broken = append(broken, a[:size])
	}
	for _, stored := range broken {
		if _, _, err := batch.Split(stored); err == nil {
			t.Errorf("split %x", stored)
		}
	}
}

func TestVerifyNoticesAnyChangeFromTheMagicOn(t *testing.T) {
	const magicAt = 16
	b := timed(batch.Uncompressed, now)
	for at := range b {
		if err := batch.Batch(patched(b, at, b[at]^1)).Verify(); (err != nil) != (at >= magicAt) {
			t.Errorf("byte %d changed: %v", at, err)
		}
	}
}

func TestSearchReportsDamagedRecords(t *testing.T) {
	for _, codec := range codecs {
		if _, _, _, err := batch.Batch(holding(codec, []byte("damaged"))).FirstAtOrAfter(0, 0); err == nil {
			t.Errorf("%v: no error", codec)
		}
	}
}
