package batch_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

const logAppendTimeFlag = 0x08

type fault struct {
	name    string
	records []byte
	want    *kerr.Error
}

func mustRefuseAll(t *testing.T, rules batch.Rules, faults []fault) {
	t.Helper()
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) { mustRefuse(t, f.records, rules, f.want) })
	}
}

func framingFaults() []fault {
	good := timed(batch.Uncompressed, now)
	return []fault{
		{"nothing", nil, kerr.InvalidRecord},
		{"a few bytes", good[:11], kerr.InvalidRecord},
		{"no magic", good[:16], kerr.InvalidRecord},
		{"half a header", good[:40], kerr.InvalidRecord},
		{"a byte short", good[:len(good)-1], kerr.InvalidRecord},
		{"a byte over", slices.Concat(good, []byte{0}), kerr.InvalidRecord},
		{"two batches", slices.Concat(good, good), kerr.InvalidRecord},
		{"negative length", patched(good, 8, 0xff), kerr.CorruptMessage},
		{"huge length", patched(good, 8, 0x7f, 0xff, 0xff, 0xff), kerr.InvalidRecord},
		{"length below any format's", patched(good, 11, 13), kerr.CorruptMessage},
		{"length below the header", patched(good, 11, 30)[:42], kerr.CorruptMessage},
		{"format 0", legacy{}.encode(), kerr.InvalidRecord},
		{"format 1", legacy{magic: 1}.encode(), kerr.InvalidRecord},
		{"format 3", patched(good, 16, 3), kerr.CorruptMessage},
		{"changed byte", patched(good, len(good)-2, 'X'), kerr.CorruptMessage},
	}
}

func headerFaults() []fault {
	type draft = kmsg.RecordBatch
	return []fault{
		{"no records", batchtest.Build(batchtest.Spec{}), kerr.InvalidRecord},
		{"base offset", forged(func(d *draft) { d.FirstOffset = 9 }), kerr.InvalidRecord},
		{"negative count", forged(func(d *draft) { d.NumRecords, d.LastOffsetDelta = -2, -3 }), kerr.InvalidRecord},
		{"count against last delta", forged(func(d *draft) { d.LastOffsetDelta = 5 }), kerr.InvalidRecord},
		{"count too high", forged(func(d *draft) { d.NumRecords, d.LastOffsetDelta = 3, 2 }), kerr.InvalidRecord},
		{"count too low", forged(func(d *draft) { d.NumRecords, d.LastOffsetDelta = 1, 0 }), kerr.InvalidRecord},
		{"control batch", forged(func(d *draft) { d.Attributes = 0x20 }), kerr.InvalidRecord},
		{"unknown codec", forged(func(d *draft) { d.Attributes = 5 }), kerr.InvalidRecord},
		{"producer without a sequence", forged(func(d *draft) { d.ProducerID, d.ProducerEpoch = 7, 0 }), kerr.InvalidRecord},
	}
}

func recordFaults(codec batch.Codec) (faults []fault) {
	// A sound record is: length 6, unused, timestamp delta, offset delta, null key, null value, no headers.
	for name, record := range map[string][]byte{
		"negative length":       varints(-1, 0, 0, 0, -1, -1, 0),
		"zero length":           varints(0),
		"length too short":      varints(5, 0, 0, 0, -1, -1, 0),
		"length too long":       varints(7, 0, 0, 0, -1, -1, 0),
		"spare byte inside":     varints(7, 0, 0, 0, -1, -1, 0, 0),
		"spare byte after":      varints(6, 0, 0, 0, -1, -1, 0, 0),
		"wrong offset delta":    varints(6, 0, 0, 1, -1, -1, 0),
		"key past the end":      varints(6, 0, 0, 0, 9, -1, 0),
		"key length below -1":   varints(6, 0, 0, 0, -2, -1, 0),
		"value past the end":    varints(6, 0, 0, 0, -1, 9, 0),
		"negative header count": varints(6, 0, 0, 0, -1, -1, -1),
		"huge header count":     varints(10, 0, 0, 0, -1, -1, math.MaxInt32),
		"null header key":       varints(8, 0, 0, 0, -1, -1, 1, -1, -1),
		"padded varint":         append(varints(11, 0, 0, 0, -1, -1), 0x80, 0x80, 0x80, 0x80, 0x80, 0),
	} {
		faults = append(faults, fault{name, holding(codec, batchtest.Compress(codec, record)), kerr.InvalidRecord})
	}
	return faults
}

func TestRefusesBadFraming(t *testing.T) { mustRefuseAll(t, defaultRules(), framingFaults()) }

func TestRefusesLyingHeaders(t *testing.T) { mustRefuseAll(t, defaultRules(), headerFaults()) }

func TestRefusesMalformedRecords(t *testing.T) {
	for _, codec := range codecs {
		t.Run(codec.String(), func(t *testing.T) {
			mustAccept(t, holding(codec, batchtest.Compress(codec, varints(6, 0, 0, 0, -1, -1, 0))), defaultRules())
			mustRefuseAll(t, defaultRules(), recordFaults(codec))
		})
	}
}

func TestFixesTheHeaderInPlace(t *testing.T) {
	sent := forged(func(d *kmsg.RecordBatch) {
		d.PartitionLeaderEpoch, d.Attributes = 4, logAppendTimeFlag
		d.FirstTimestamp, d.MaxTimestamp = now, -1
	})
	b := mustAccept(t, sent, defaultRules())

	want := forged(func(d *kmsg.RecordBatch) { d.FirstTimestamp, d.MaxTimestamp = now, now })
	if !bytes.Equal(b, want) || &b[0] != &sent[0] {
		t.Errorf("got %x, want %x in the bytes that were sent", b, want)
	}
}

func TestMaxBytesCountsTheBatchAsSent(t *testing.T) {
	b := batchtest.Build(batchtest.Spec{Codec: batch.Gzip, Records: []batchtest.Record{{Value: make([]byte, 10_000)}}})
	rules := defaultRules()
	rules.MaxBytes = len(b)
	mustAccept(t, b, rules)
	rules.MaxBytes--
	mustRefuse(t, b, rules, kerr.MessageTooLarge)
}

func TestMaxDecompressedBytesCountsEachCompressedRecord(t *testing.T) {
	const recordSize = 6 + len("value")
	rules := defaultRules()
	rules.MaxDecompressedBytes = recordSize
	mustAccept(t, timed(batch.Gzip, now, now, now), rules)
	rules.MaxDecompressedBytes--
	mustRefuse(t, timed(batch.Gzip, now), rules, kerr.InvalidRecord)
	mustAccept(t, timed(batch.Uncompressed, now), rules)
}

func TestZstdNeedsProduceV7(t *testing.T) {
	rules := defaultRules()
	rules.ProduceVersion = 7
	mustAccept(t, timed(batch.Zstd, now), rules)
	rules.ProduceVersion = 6
	mustRefuse(t, timed(batch.Zstd, now), rules, kerr.UnsupportedCompressionType)
}

func TestTimestampsMustLieNearNow(t *testing.T) {
	rules := defaultRules()
	mustAccept(t, timed(batch.Uncompressed, 0, -5), rules)
	mustRefuse(t, timed(batch.Uncompressed, math.MinInt64), rules, kerr.InvalidTimestamp)
	mustRefuse(t, timed(batch.Uncompressed, math.MaxInt64), rules, kerr.InvalidTimestamp)

	rules.BeforeMaxMs = hour
	mustAccept(t, timed(batch.Uncompressed, now-hour, now+hour, -1), rules)
	got := mustRefuse(t, timed(batch.Uncompressed, now-hour-1, now, now+hour+1), rules, kerr.InvalidTimestamp)
	if len(got) != 2 || got[0].Index != 0 || got[1].Index != 2 {
		t.Errorf("blamed %v, want records 0 and 2", got)
	}
}

func TestLogAppendTimeReplacesEveryTimestamp(t *testing.T) {
	rules := defaultRules()
	rules.LogAppendTime = true
	b := mustAccept(t, timed(batch.LZ4, 5, now+2*hour), rules)
	delta, timestamp, _, err := b.FirstAtOrAfter(6, 0)
	if b.MaxTimestamp() != now || delta != 0 || timestamp != now || err != nil {
		t.Errorf("max timestamp %d, found record %d at %d (%v); want record 0 and %d", b.MaxTimestamp(), delta, timestamp, err, now)
	}
}

func TestProducerMayNotSetTheLogAppendTime(t *testing.T) {
	rules := defaultRules()
	rules.LogAppendTime = true
	mustRefuse(t, forged(func(d *kmsg.RecordBatch) { d.Attributes = logAppendTimeFlag }), rules, kerr.InvalidTimestamp)
}

func TestCompactedTopicNeedsKeys(t *testing.T) {
	rules := defaultRules()
	rules.RequireKeys = true
	build := func(records ...batchtest.Record) []byte { return batchtest.Build(batchtest.Spec{Records: records}) }
	keyless, emptyKey := batchtest.Record{}, batchtest.Record{Key: []byte{}}
	future := batchtest.Record{Key: []byte("k"), Timestamp: now + 2*hour}

	mustAccept(t, build(emptyKey), rules)
	mustRefuse(t, build(keyless, future, keyless), rules, kerr.InvalidTimestamp)
	got := mustRefuse(t, build(slices.Repeat([]batchtest.Record{emptyKey, keyless}, 5000)...), rules, kerr.InvalidRecord)
	if len(got) != 100 || got[0].Index != 1 {
		t.Errorf("blamed %d records, want 100 starting with record 1", len(got))
	}
}

func TestUncompressedBatchCostsNoAllocation(t *testing.T) {
	b, rules := timed(batch.Uncompressed, now, now), defaultRules()
	if allocations := testing.AllocsPerRun(100, func() { _, _ = batch.Accept(b, rules) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
