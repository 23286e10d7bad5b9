package batch_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

var (
	anyBytes     = rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 200))
	anyTimestamp = rapid.Int64Range(-1, 300)
	anyHeader    = rapid.Custom(func(t *rapid.T) kmsg.Header {
		return kmsg.Header{Key: rapid.String().Draw(t, "key"), Value: anyBytes.Draw(t, "value")}
	})
	anyRecord = rapid.Custom(func(t *rapid.T) batchtest.Record {
		return batchtest.Record{
			Key:       anyBytes.Draw(t, "key"),
			Value:     anyBytes.Draw(t, "value"),
			Timestamp: anyTimestamp.Draw(t, "timestamp"),
			Headers:   rapid.SliceOfN(anyHeader, 0, 3).Draw(t, "headers"),
		}
	})
	anySpec = rapid.Custom(func(t *rapid.T) batchtest.Spec {
		return batchtest.Spec{
			Codec:   rapid.SampledFrom(codecs).Draw(t, "codec"),
			Records: rapid.SliceOfN(anyRecord, 1, 100).Draw(t, "records"),
		}
	})
)

func TestAcceptChangesNothingButAWrongMaxTimestamp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := anySpec.Draw(t, "spec")
		draft := batchtest.Draft(spec)
		draft.MaxTimestamp = anyTimestamp.Draw(t, "claimed")
		got, err := batch.Accept(batchtest.Seal(draft), defaultRules())
		if want := batchtest.Build(spec); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %x (%v), want %x", got, err, want)
		}
	})
}

func TestSearchFindsTheFirstMatchInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec, wanted := anySpec.Draw(t, "spec"), anyTimestamp.Draw(t, "wanted")
		from := rapid.IntRange(0, len(spec.Records)).Draw(t, "from")
		at := slices.IndexFunc(spec.Records[from:], func(r batchtest.Record) bool { return r.Timestamp >= wanted })

		delta, timestamp, found, err := batchtest.Build(spec).FirstAtOrAfter(wanted, int32(from))
		if err != nil || found != (at >= 0) {
			t.Fatalf("found: %v (%v), want %v", found, err, at >= 0)
		}
		if found && (int(delta) != from+at || timestamp != spec.Records[delta].Timestamp) {
			t.Fatalf("found record %d at %d, want record %d", delta, timestamp, from+at)
		}
	})
}

// FuzzAccept also tries its input inside valid checksums, because random bytes would never get past the checksum test.
func FuzzAccept(f *testing.F) {
	for _, fault := range slices.Concat(framingFaults(), headerFaults(), messageSetFaults()) {
		f.Add(fault.records)
	}
	f.Add(javaSnappy(plainRecord(nil)))
	for _, codec := range codecs {
		f.Add([]byte(timed(codec, now, 0)))
		f.Add(batchtest.Compress(codec, plainRecord([]byte("value"))))
		f.Add(batchtest.Compress(codec, legacy{}.encode()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checkVerdict(t, data, legacyRules())
		for _, codec := range codecs {
			checkVerdict(t, holding(codec, data), defaultRules())
			checkVerdict(t, wrapper(0, codec, data), legacyRules())
		}
		if b, _, err := batch.Split(data); err == nil {
			_, _, _, _ = b.FirstAtOrAfter(0, 0) // Any answer will do, short of a panic.
		}
	})
}

// checkVerdict checks that Accept does one of two things. Either it refuses with an error code and leaves its input unchanged,
// or it returns a batch that a client can decompress and that Accept would take again unchanged.
func checkVerdict(t *testing.T, sent []byte, rules batch.Rules) {
	t.Helper()
	records := slices.Clone(sent)
	b, err := batch.Accept(records, rules)
	if err != nil {
		if _, ok := errors.AsType[*batch.Error](err); !ok || !bytes.Equal(records, sent) {
			t.Fatalf("%x was refused with %#v and left as %x", sent, err, records)
		}
		return
	}
	if again := mustAccept(t, slices.Clone(b), defaultRules()); !bytes.Equal(again, b) {
		t.Fatalf("%x became %x", b, again)
	}
	mustAccept(t, decompressed(t, b), defaultRules())
}
