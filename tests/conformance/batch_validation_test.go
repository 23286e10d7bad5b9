package conformance

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// Bits of a batch's attributes.
const (
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const defaultMaxMessageBytes = 1_048_588

func withBadChecksum(raw []byte) []byte {
	raw = bytes.Clone(raw)
	raw[len(raw)-1] ^= 0xff
	return raw
}

// wantRefusedWithoutTrace spoils a producer's first batch, which holds two records, and checks that it is
// refused. The unspoiled batch must then get the first offset and the first sequence number.
func wantRefusedWithoutTrace(t *testing.T, codec wire.Codec, spoil func(wire.Batch) []byte, code *kerr.Error) {
	t.Helper()
	c := connect(t)
	p := c.newPartition()
	batch := wire.NewBatch(codec, recordsOf("a", "b")...).From(c.newProducer().id, 0, 0)
	wantRefused(t, c.produce(p, spoil(batch)), code)
	wantStoredAt(t, c.produce(p, batch.Bytes()), 0)
	c.wantValues(p, "a", "b")
}

func TestBadlyFramedBatchIsRefused(t *testing.T) {
	withLength := func(length int32) func([]byte) []byte {
		return func(raw []byte) []byte {
			binary.BigEndian.PutUint32(raw[8:], uint32(length))
			return raw
		}
	}
	replacedBy := func(other []byte) func([]byte) []byte { return func([]byte) []byte { return other } }

	for name, tc := range map[string]struct {
		spoil func(raw []byte) []byte
		want  *kerr.Error
	}{
		"bad checksum":      {withBadChecksum, kerr.CorruptMessage},
		"empty":             {replacedBy([]byte{}), kerr.InvalidRecord},
		"part of a header":  {func(raw []byte) []byte { return raw[:10] }, kerr.InvalidRecord},
		"cut short":         {func(raw []byte) []byte { return raw[:len(raw)-1] }, kerr.InvalidRecord},
		"two batches":       {func(raw []byte) []byte { return slices.Concat(raw, raw) }, kerr.InvalidRecord},
		"length too large":  {withLength(math.MaxInt32 - 12), kerr.InvalidRecord},
		"length too small":  {withLength(3), kerr.CorruptMessage},
		"negative length":   {withLength(-1), kerr.CorruptMessage},
		"unknown format":    {func(raw []byte) []byte { raw[16] = 3; return raw }, kerr.CorruptMessage},
		"format 0 since v3": {replacedBy(wire.MessageSet(0, wire.Uncompressed, recordsOf("a")...)), kerr.InvalidRecord},
		"format 1 since v3": {replacedBy(wire.MessageSet(1, wire.Uncompressed, recordsOf("a")...)), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefusedWithoutTrace(t, wire.Uncompressed, func(b wire.Batch) []byte { return tc.spoil(b.Bytes()) }, tc.want)
		})
	}
}

func TestNullInPlaceOfABatchIsRefused(t *testing.T) {
	c := connect(t)
	if resp, ok := askDespiteKafkaBug(c, produceRequest(c.newPartition(), nil)); ok {
		wantRefused(t, only(t, only(t, resp.Topics).Partitions), kerr.InvalidRecord)
	}
}

func TestBatchWhoseHeaderLiesIsRefused(t *testing.T) {
	claiming := func(count int32) func(*wire.Batch) {
		return func(b *wire.Batch) { b.NumRecords, b.LastOffsetDelta = count, count-1 }
	}
	for name, lie := range map[string]func(*wire.Batch){
		"count against last delta": func(b *wire.Batch) { b.LastOffsetDelta = 5 },
		"more records":             claiming(3),
		"fewer records":            claiming(1),
		"no records":               claiming(0),
		"negative count":           claiming(-1),
		"billions of records":      claiming(math.MaxInt32),
		"control batch":            func(b *wire.Batch) { b.Attributes |= controlBit },
		"base offset":              func(b *wire.Batch) { b.FirstOffset = 7 },
		"negative sequence":        func(b *wire.Batch) { b.FirstSequence = -1 },
	} {
		for _, codec := range []wire.Codec{wire.Uncompressed, wire.Gzip} {
			t.Run(name+" "+codec.String(), func(t *testing.T) {
				wantRefusedWithoutTrace(t, codec, func(b wire.Batch) []byte { lie(&b); return b.Bytes() }, kerr.InvalidRecord)
			})
		}
	}
}

func encodedRecord(offsetDelta int32) []byte {
	return wire.AppendRecord(nil, kmsg.Record{OffsetDelta: offsetDelta, Value: []byte("v")})
}

func TestBatchWithMalformedRecordsIsRefused(t *testing.T) {
	first, second := encodedRecord(0), encodedRecord(1)
	for name, records := range map[string][]byte{
		"last record cut short":         slices.Concat(first, second[:len(second)-1]),
		"bytes after the last":          slices.Concat(first, second, []byte{0}),
		"record longer than its fields": slices.Concat(first, []byte{second[0] + 2}, second[1:], []byte{0}),
		"negative header count":         slices.Concat(first, second[:len(second)-1], []byte{1}),
	} {
		for _, codec := range []wire.Codec{wire.Uncompressed, wire.Gzip} {
			t.Run(name+" "+codec.String(), func(t *testing.T) {
				spoil := func(b wire.Batch) []byte { b.Records = codec.Compress(records); return b.Bytes() }
				wantRefusedWithoutTrace(t, codec, spoil, kerr.InvalidRecord)
			})
		}
	}
}

func TestBatchWhoseOffsetDeltasDoNotCountUp(t *testing.T) {
	c := connect(t)
	for _, secondDelta := range []int32{0, 5} {
		produce := func(codec wire.Codec) (code int16) {
			batch := wire.NewBatch(codec, recordsOf("a", "b")...)
			batch.Records = codec.Compress(slices.Concat(encodedRecord(0), encodedRecord(secondDelta)))
			return c.produce(c.newPartition(), batch.Bytes()).ErrorCode
		}
		wantCode(t, produce(wire.Uncompressed), pick(strictInput, noError, kerr.InvalidRecord))
		wantCode(t, produce(wire.Gzip), pick(strictInput, kerr.UnknownServerError, kerr.InvalidRecord))
	}
}

func TestBytesAfterTheBatch(t *testing.T) {
	c := connect(t)
	result := c.produce(c.newPartition(), append(batchOf("a").Bytes(), 1, 2, 3))
	wantCode(t, result.ErrorCode, pick(strictInput, noError, kerr.InvalidRecord))
}

func TestTransactionalBatchNeedsATransactionalID(t *testing.T) {
	claim := func(b wire.Batch) []byte { b.Attributes |= transactionalBit; return b.Bytes() }
	wantRefusedWithoutTrace(t, wire.Uncompressed, claim, kerr.TransactionalIDAuthorizationFailed)
}

func TestBatchThatCannotBeDecompressedIsRefused(t *testing.T) {
	code := pick(strictInput, kerr.UnknownServerError, kerr.InvalidRecord)
	for _, codec := range wire.Codecs[1:] {
		t.Run(codec.String(), func(t *testing.T) {
			spoil := func(b wire.Batch) []byte { b.Records = []byte("this was never compressed"); return b.Bytes() }
			wantRefusedWithoutTrace(t, codec, spoil, code)
		})
	}
	t.Run("unknown codec", func(t *testing.T) {
		wantRefusedWithoutTrace(t, wire.Uncompressed, func(b wire.Batch) []byte { b.Attributes = 7; return b.Bytes() }, code)
	})
}

func TestZstdNeedsProduceV7(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	batch := wire.NewBatch(wire.Zstd, recordsOf("a")...).Bytes()
	wantRefused(t, c.pin(kmsg.Produce, 6).produce(p, batch), kerr.UnsupportedCompressionType)
	wantStoredAt(t, c.pin(kmsg.Produce, 7).produce(p, batch), 0)
}

func TestBatchOverTheDefaultLimitIsRefused(t *testing.T) {
	c := connect(t)
	p, producer := c.newPartition(), c.newProducer()
	tooLarge := batchOfSize(defaultMaxMessageBytes+1).From(producer.id, 0, 0).Bytes()
	wantRefused(t, c.produce(p, tooLarge), kerr.MessageTooLarge)
	wantRefused(t, c.produce(p, withBadChecksum(tooLarge)), kerr.MessageTooLarge)
	wantStoredAt(t, c.produce(p, batchOfSize(defaultMaxMessageBytes).From(producer.id, 0, 0).Bytes()), 0)
}

func TestMaxMessageBytesCountsTheBytesAsSent(t *testing.T) {
	c := connect(t)
	p := c.newPartition("max.message.bytes=1000")
	wantRefused(t, c.produce(p, batchOfSize(1001).Bytes()), kerr.MessageTooLarge)
	wantStoredAt(t, c.produce(p, batchOfSize(1000).Bytes()), 0)
	wantStoredAt(t, c.produce(p, wire.NewBatch(wire.Gzip, recordsOf(strings.Repeat("x", 100_000))...).Bytes()), 1)
}

func TestRaisedMaxMessageBytesAdmitsALargeBatch(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	large := batchOfSize(12 << 20)
	wantRefused(t, c.produce(p, large.Bytes()), kerr.MessageTooLarge)

	wantCode(t, c.incrementalAlter(p.name, set("max.message.bytes", "20000000")), noError)
	wantStoredAt(t, c.produce(p, large.Bytes()), 0)
	want(t, "records", c.readAll(p), decode(t, large))
}

func TestMaxDecompressedMessageBytesLimitsEachCompressedRecord(t *testing.T) {
	c := connect(t)
	p := c.newPartition("max.decompressed.message.bytes=1000")
	small, large := strings.Repeat("x", 900), strings.Repeat("x", 1100)
	wantRefused(t, c.produce(p, wire.NewBatch(wire.Gzip, recordsOf(large)...).Bytes()), kerr.InvalidRecord)
	wantStoredAt(t, c.produce(p, wire.NewBatch(wire.Gzip, recordsOf(small, small, small)...).Bytes()), 0)
	wantStoredAt(t, c.produce(p, batchOf(large).Bytes()), 3)
}

// blamed returns the indexes of the records that a refusal names.
func blamed(result produceResult) []int32 {
	return each(result.ErrorRecords, func(r kmsg.ProduceResponseTopicPartitionErrorRecord) int32 { return r.RelativeOffset })
}

func TestCompactedTopicNeedsKeys(t *testing.T) {
	keyed := wire.Record{Timestamp: someTime, Key: []byte{}}
	keyless := wire.Record{Timestamp: someTime, Value: []byte("v")}
	for _, policy := range []string{"compact", "compact,delete"} {
		t.Run(policy, func(t *testing.T) {
			c := connect(t)
			p := c.newPartition("cleanup.policy=" + policy)
			for _, codec := range []wire.Codec{wire.Uncompressed, wire.Snappy} {
				result := c.produce(p, wire.NewBatch(codec, keyed, keyless, keyed, keyless).Bytes())
				wantRefused(t, result, kerr.InvalidRecord)
				want(t, "blamed records", blamed(result), []int32{1, 3})
			}
			wantStoredAt(t, c.produce(p, wire.NewBatch(wire.Uncompressed, keyed).Bytes()), 0)
		})
	}
}

func TestTimestampsMustBeWithinTheTopicsLimits(t *testing.T) {
	c := connect(t)
	in := func(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }
	produceAt := func(p partition, timestamps ...int64) produceResult {
		return c.produce(p, wire.NewBatch(wire.Uncompressed, recordsAt(timestamps...)...).Bytes())
	}

	byDefault := c.newPartition()
	result := produceAt(byDefault, in(0), in(61*time.Minute))
	wantRefused(t, result, kerr.InvalidTimestamp)
	want(t, "blamed records", blamed(result), []int32{1})
	wantStoredAt(t, produceAt(byDefault, in(59*time.Minute), 0, -1), 0)

	narrow := c.newPartition("message.timestamp.before.max.ms=600000", "message.timestamp.after.max.ms=600000")
	wantRefused(t, produceAt(narrow, in(-11*time.Minute)), kerr.InvalidTimestamp)
	wantRefused(t, produceAt(narrow, in(11*time.Minute)), kerr.InvalidTimestamp)
	wantStoredAt(t, produceAt(narrow, in(-9*time.Minute), in(9*time.Minute), -1), 0)
}

func TestBadTimestampOutranksAMissingKey(t *testing.T) {
	c := connect(t)
	p := c.newPartition("cleanup.policy=compact")
	result := c.produce(p, wire.NewBatch(wire.Uncompressed,
		wire.Record{Timestamp: someTime},
		wire.Record{Timestamp: time.Now().Add(2 * time.Hour).UnixMilli(), Key: []byte("k")},
	).Bytes())
	wantRefused(t, result, kerr.InvalidTimestamp)
	want(t, "blamed records", blamed(result), []int32{0, 1})
}

func TestProducersClaimOfLogAppendTimeIsDropped(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	batch := wire.NewBatch(wire.Uncompressed, recordsAt(1, 9, 3)...)
	batch.Attributes |= logAppendTimeBit
	c.write(p, batch)
	want(t, "records", c.readAll(p), numbered(0, recordsAt(1, 9, 3)))
}

func TestRefusedBatchDoesNotFailThoseBehindIt(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	lying := batchOf("b")
	lying.NumRecords = 2
	c.send(produceRequest(p, batchOf("a").Bytes()), produceRequest(p, lying.Bytes()), produceRequest(p, batchOf("c").Bytes()))
	wantStoredAt(t, c.produced(), 0)
	wantRefused(t, c.produced(), kerr.InvalidRecord)
	wantStoredAt(t, c.produced(), 1)
}
