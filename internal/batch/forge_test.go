package batch_test

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

const hour = 3_600_000

var (
	now    = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	codecs = []batch.Codec{batch.Uncompressed, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}
)

// defaultRules are those of a topic without overrides.
func defaultRules() batch.Rules {
	return batch.Rules{
		ProduceVersion:       12,
		MaxBytes:             1048588,
		MaxDecompressedBytes: math.MaxInt32,
		Now:                  now,
		BeforeMaxMs:          math.MaxInt64,
		AfterMaxMs:           hour,
	}
}

// timed builds a batch with one record for each timestamp.
func timed(codec batch.Codec, timestamps ...int64) batch.Batch {
	spec := batchtest.Spec{Codec: codec}
	for _, timestamp := range timestamps {
		spec.Records = append(spec.Records, batchtest.Record{Value: []byte("value"), Timestamp: timestamp})
	}
	return batchtest.Build(spec)
}

// forged builds a batch of two records that has been tampered with, under a valid length and CRC.
func forged(tamper func(*kmsg.RecordBatch)) []byte {
	draft := batchtest.Draft(batchtest.Spec{Records: batchtest.Values("a", "b")})
	tamper(&draft)
	return batchtest.Seal(draft)
}

// holding builds a batch whose header states one record, and is followed by the payload.
func holding(codec batch.Codec, payload []byte) []byte {
	draft := batchtest.Draft(batchtest.Spec{Records: batchtest.Values("")})
	draft.Attributes, draft.Records = int16(codec), payload
	return batchtest.Seal(draft)
}

// varints encodes numbers as a record's fields are. Zero also serves as a record's unused byte.
func varints(numbers ...int64) (encoded []byte) {
	for _, n := range numbers {
		encoded = binary.AppendVarint(encoded, n)
	}
	return encoded
}

// plainRecord encodes one record.
func plainRecord(value []byte) []byte {
	return batchtest.Draft(batchtest.Spec{Records: []batchtest.Record{{Value: value}}}).Records
}

// patched overwrites some bytes of a copy of data.
func patched(data []byte, at int, with ...byte) []byte {
	data = slices.Clone(data)
	copy(data[at:], with)
	return data
}

func mustAccept(t testing.TB, records []byte, rules batch.Rules) batch.Batch {
	t.Helper()
	b, err := batch.Accept(records, rules)
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	if err := b.Verify(); err != nil {
		t.Fatalf("accepted, but: %v", err)
	}
	return b
}

// mustRefuse checks that Accept refuses with the wanted code, and returns the records that it blamed.
func mustRefuse(t *testing.T, records []byte, rules batch.Rules, want *kerr.Error) []batch.RecordError {
	t.Helper()
	_, err := batch.Accept(records, rules)
	refusal, ok := errors.AsType[*batch.Error](err)
	if !ok {
		t.Fatalf("got %v, want %s", err, want.Message)
	}
	if !errors.Is(err, want) {
		t.Fatalf("got %s (%v), want %s", refusal.Code.Message, err, want.Message)
	}
	return refusal.Records
}
