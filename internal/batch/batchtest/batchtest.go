// Package batchtest builds record batches for tests. It encodes with franz-go, so it shares no code,
// and no mistakes, with the package that reads them.
package batchtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
)

// Spec describes a batch.
type Spec struct {
	ProducerID    int64 // Zero means no producer; Epoch and Sequence are then ignored.
	Epoch         int16
	Sequence      int32
	Transactional bool
	Codec         batch.Codec
	Records       []Record
}

// Record describes a record. A nil key or value is null.
type Record struct {
	Key, Value []byte
	Timestamp  int64
	Headers    []kmsg.Header
}

// Values makes a record without a key from each value.
func Values(values ...string) []Record {
	records := make([]Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	return records
}

// Build returns the batch as batch.Accept would leave it.
func Build(spec Spec) batch.Batch {
	return Seal(Draft(spec))
}

// Draft returns the fields of the batch, for a test to tamper with before it calls Seal.
func Draft(spec Spec) kmsg.RecordBatch {
	const transactionalFlag = 0x10
	draft := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Magic:                2,
		Attributes:           int16(spec.Codec),
		LastOffsetDelta:      int32(len(spec.Records) - 1),
		MaxTimestamp:         -1,
		ProducerID:           -1,
		ProducerEpoch:        -1,
		FirstSequence:        -1,
		NumRecords:           int32(len(spec.Records)),
	}
	if spec.ProducerID != 0 {
		draft.ProducerID, draft.ProducerEpoch, draft.FirstSequence = spec.ProducerID, spec.Epoch, spec.Sequence
	}
	if spec.Transactional {
		draft.Attributes |= transactionalFlag
	}
	for i, r := range spec.Records {
		if i == 0 {
			draft.FirstTimestamp = r.Timestamp
		}
		draft.MaxTimestamp = max(draft.MaxTimestamp, r.Timestamp)
		draft.Records = appendRecord(draft.Records, kmsg.Record{
			TimestampDelta64: r.Timestamp - draft.FirstTimestamp,
			OffsetDelta:      int32(i),
			Key:              r.Key,
			Value:            r.Value,
			Headers:          r.Headers,
		})
	}
	draft.Records = Compress(spec.Codec, draft.Records)
	return draft
}

func appendRecord(dst []byte, r kmsg.Record) []byte {
	fields := r.AppendTo(nil)[1:] // Without the length, which is still zero.
	return append(binary.AppendVarint(dst, int64(len(fields))), fields...)
}

// Seal encodes a draft with the right length and CRC.
func Seal(draft kmsg.RecordBatch) batch.Batch {
	const lengthEnd, crcStart, crcEnd = 12, 17, 21
	draft.Length = int32(batch.HeaderSize - lengthEnd + len(draft.Records))
	b := draft.AppendTo(nil)
	binary.BigEndian.PutUint32(b[crcStart:], crc32.Checksum(b[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

// Compress compresses data as a producer would.
func Compress(codec batch.Codec, data []byte) []byte {
	if codec == batch.Uncompressed {
		return data
	}
	compressed, _ := compressors[codec].Compress(new(bytes.Buffer), data)
	return compressed
}

var compressors = map[batch.Codec]kgo.Compressor{
	batch.Gzip:   newCompressor(kgo.GzipCompression()),
	batch.Snappy: newCompressor(kgo.SnappyCompression()),
	batch.LZ4:    newCompressor(kgo.Lz4Compression()),
	batch.Zstd:   newCompressor(kgo.ZstdCompression()),
}

func newCompressor(codec kgo.CompressionCodec) kgo.Compressor {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		panic(err)
	}
	return compressor
}
