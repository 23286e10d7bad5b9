package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions in an encoded batch.
const (
	batchLengthEnd = 12 // The length counts the bytes from here on.
	batchCRCStart  = 17
	batchCRCEnd    = 21 // The checksum covers the bytes from here on.
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Record is what a producer writes or a consumer reads.
type Record struct {
	Offset     int64 // Ignored when writing.
	Timestamp  int64
	Key, Value []byte
	Headers    []kmsg.Header
}

// A Batch is a record batch in format 2. Change its fields to make an invalid one. It shares
// no code with Silt's own, so that one mistake cannot hide in both.
type Batch struct {
	kmsg.RecordBatch
}

// NewBatch returns a valid batch, without a producer id, of one or more records.
func NewBatch(codec Codec, records ...Record) Batch {
	b := Batch{kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Magic:                2,
		Attributes:           int16(codec.id),
		LastOffsetDelta:      int32(len(records) - 1),
		FirstTimestamp:       records[0].Timestamp,
		MaxTimestamp:         records[0].Timestamp,
		ProducerID:           -1,
		ProducerEpoch:        -1,
		FirstSequence:        -1,
		NumRecords:           int32(len(records)),
	}}
	var plain []byte
	for i, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, r.Timestamp)
		plain = AppendRecord(plain, kmsg.Record{
			TimestampDelta64: r.Timestamp - b.FirstTimestamp,
			OffsetDelta:      int32(i),
			Key:              r.Key,
			Value:            r.Value,
			Headers:          r.Headers,
		})
	}
	b.Records = codec.Compress(plain)
	return b
}

// AppendRecord appends r with its length filled in.
func AppendRecord(dst []byte, r kmsg.Record) []byte {
	r.Length = 0
	r.Length = int32(len(r.AppendTo(nil)) - 1) // A length of 0 takes one byte.
	return r.AppendTo(dst)
}

// From returns the batch as an idempotent producer would send it.
func (b Batch) From(producerID int64, epoch int16, sequence int32) Batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	return b
}

// Bytes encodes the batch with a true length and checksum.
func (b Batch) Bytes() []byte {
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[batchLengthEnd-4:], uint32(len(raw)-batchLengthEnd))
	binary.BigEndian.PutUint32(raw[batchCRCStart:], crc32.Checksum(raw[batchCRCEnd:], castagnoli))
	return raw
}

// CodecID returns the compression bits of the batch's attributes.
func (b Batch) CodecID() int8 { return int8(b.Attributes & 0x07) }

// HasLogAppendTime reports whether the broker's clock replaces the records' timestamps.
func (b Batch) HasLogAppendTime() bool { return b.Attributes&0x08 != 0 }

// Decode returns the batch's records as a consumer sees them.
func (b Batch) Decode() ([]Record, error) {
	plain, err := decompress(b.CodecID(), b.Records)
	if err != nil {
		return nil, err
	}
	var records []Record
	for len(plain) > 0 {
		var r kmsg.Record
		if err := r.ReadFrom(plain); err != nil {
			return nil, err
		}
		plain = plain[min(len(plain), len(r.AppendTo(nil))):]
		timestamp := b.FirstTimestamp + r.TimestampDelta64
		if b.HasLogAppendTime() {
			timestamp = b.MaxTimestamp
		}
		records = append(records, Record{b.FirstOffset + int64(r.OffsetDelta), timestamp, r.Key, r.Value, r.Headers})
	}
	if len(records) != int(b.NumRecords) {
		return nil, fmt.Errorf("the batch at offset %d claims %d records and holds %d", b.FirstOffset, b.NumRecords, len(records))
	}
	return records, nil
}

// SplitBatches parses fetched bytes and verifies each checksum. If the last batch was cut short, rest has its bytes.
func SplitBatches(raw []byte) (batches []Batch, rest []byte, err error) {
	for len(raw) >= batchLengthEnd {
		size := batchLengthEnd + int(binary.BigEndian.Uint32(raw[batchLengthEnd-4:]))
		if size > len(raw) {
			break
		}
		var b Batch
		if err := b.ReadFrom(raw[:size]); err != nil {
			return nil, nil, err
		}
		if b.Magic != 2 || !bytes.Equal(b.Bytes(), raw[:size]) {
			return nil, nil, fmt.Errorf("the batch at offset %d has a wrong format or checksum", b.FirstOffset)
		}
		batches, raw = append(batches, b), raw[size:]
	}
	return batches, raw, nil
}

// MessageSet encodes records in format 0 or 1, as Produce v0-2 carries them.
// Neither format has headers, and format 0 has no timestamps.
func MessageSet(magic int8, codec Codec, records ...Record) []byte {
	var set []byte
	for i, r := range records {
		set = appendMessage(set, magic, Uncompressed, int64(i), r)
	}
	if codec.id == Uncompressed.id {
		return set
	}
	last := len(records) - 1
	return appendMessage(nil, magic, codec, int64(last), Record{Timestamp: records[last].Timestamp, Value: codec.Compress(set)})
}

func appendMessage(dst []byte, magic int8, codec Codec, offset int64, r Record) []byte {
	var raw []byte
	if magic == 0 {
		raw = (&kmsg.MessageV0{Offset: offset, Attributes: codec.id, Key: r.Key, Value: r.Value}).AppendTo(nil)
	} else {
		raw = (&kmsg.MessageV1{Offset: offset, Magic: magic, Attributes: codec.id, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}).AppendTo(nil)
	}
	const lengthEnd, crcEnd = 12, 16
	binary.BigEndian.PutUint32(raw[lengthEnd-4:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[crcEnd-4:], crc32.ChecksumIEEE(raw[crcEnd:]))
	return append(dst, raw...)
}
