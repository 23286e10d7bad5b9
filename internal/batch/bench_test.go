package batch_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

// BenchmarkAccept reports the rate of decompressed bytes.
func BenchmarkAccept(b *testing.B) {
	const batchBytes = 256 << 10
	for _, valueBytes := range []int{100, 1024} {
		records := textRecords(batchBytes/valueBytes, valueBytes)
		for _, codec := range codecs {
			b.Run(fmt.Sprintf("%v/%dB", codec, valueBytes), func(b *testing.B) {
				sent, rules := batchtest.Build(batchtest.Spec{Codec: codec, Records: records}), defaultRules()
				b.SetBytes(batchBytes)
				b.ReportAllocs()
				for b.Loop() {
					if _, err := batch.Accept(sent, rules); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkRecompress is BenchmarkAccept for lz4 that is sent to a topic with each compression.type.
func BenchmarkRecompress(b *testing.B) {
	const batchBytes, valueBytes = 256 << 10, 1024
	sent := batchtest.Build(batchtest.Spec{Codec: batch.LZ4, Records: textRecords(batchBytes/valueBytes, valueBytes)})
	for _, codec := range codecs {
		b.Run(codec.String(), func(b *testing.B) {
			rules := defaultRules()
			rules.Recompress, rules.Codec = true, codec
			b.SetBytes(batchBytes)
			for b.Loop() {
				if _, err := batch.Accept(sent, rules); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// textRecords have values that compress about as well as JSON does.
func textRecords(count, valueBytes int) []batchtest.Record {
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]batchtest.Record, count)
	for i := range records {
		var value []byte
		for len(value) < valueBytes {
			value = fmt.Appendf(value, `{"sensor":%d,"reading":%d}`, random.IntN(100), random.IntN(100_000))
		}
		records[i] = batchtest.Record{Key: fmt.Append(nil, i), Value: value[:valueBytes], Timestamp: now + int64(i)}
	}
	return records
}
