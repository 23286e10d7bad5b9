// Package batch reads, validates and filters Kafka record batches of format 2.
//
// A batch is a big-endian header, then its records, which may be compressed as a whole:
//
//	position  size  field
//	       0     8  base offset
//	       8     4  length of everything after this field
//	      12     4  partition leader epoch
//	      16     1  magic: the format, 2
//	      17     4  CRC32C of everything after this field
//	      21     2  attributes: the codec and flags
//	      23     4  last offset delta
//	      27     8  base timestamp
//	      35     8  max timestamp
//	      43     8  producer id
//	      51     2  producer epoch
//	      53     4  base sequence
//	      57     4  record count
package batch

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/crc"
)

// HeaderSize is the number of bytes before a batch's first record.
const HeaderSize = 61

const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57

	// prefixSize covers the base offset and the length, which the length does not count. Every format starts with these two fields.
	prefixSize = leaderEpochAt
)

const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const (
	currentMagic = 2

	// none is how the protocol writes an absent timestamp, producer, epoch, sequence, key or value.
	none = -1
)

// Batch is one whole batch. Its methods rely on the framing that Accept and Split have checked.
type Batch []byte

// Split cuts the first batch off a run of stored batches. It checks only the framing.
func Split(stored []byte) (first Batch, rest []byte, err error) {
	if len(stored) < HeaderSize {
		return nil, nil, fmt.Errorf("%d bytes are too few for a batch header", len(stored))
	}
	size := declaredSize(stored)
	if size < HeaderSize || size > int64(len(stored)) {
		return nil, nil, fmt.Errorf("a batch claims %d bytes where %d remain", size, len(stored))
	}
	return stored[:size:size], stored[size:], nil
}

// declaredSize returns the size that the first batch or message in data states for itself. data must have at least prefixSize bytes.
func declaredSize(data []byte) int64 {
	return prefixSize + int64(Batch(data).int32At(lengthAt))
}

// Verify checks the magic and the CRC. The CRC leaves out the base offset and the leader epoch.
func (b Batch) Verify() error {
	if b[magicAt] != currentMagic {
		return fmt.Errorf("the batch has format %d, not %d", b[magicAt], currentMagic)
	}
	if stated, computed := b.CRC(), b.checksum(); stated != computed {
		return fmt.Errorf("the batch states CRC %08x but has %08x", stated, computed)
	}
	return nil
}

// BaseOffset is the offset of the first record, even if Filter has removed that record.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// SetBaseOffset overwrites the base offset. The CRC does not cover it, and so stays valid.
func (b Batch) SetBaseOffset(offset int64) { b.setInt64(baseOffsetAt, offset) }

// LastOffsetDelta is the distance from the base offset to the batch's last offset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// EndOffset is the offset that follows the batch's last.
func (b Batch) EndOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) + 1 }

// CRC is the checksum that the batch states.
func (b Batch) CRC() uint32 { return binary.BigEndian.Uint32(b[crcAt:]) }

// Count is the number of records.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// MaxTimestamp is the largest timestamp of any record, in milliseconds, or -1 if none has one.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// LogAppendTime reports whether the broker set the max timestamp. If so, consumers see it as the timestamp of every record.
func (b Batch) LogAppendTime() bool { return b.has(logAppendTimeFlag) }

// AppendedAt returns the batch with the given log append time. It returns a copy, unless b has that time already.
// The caller must have verified b, because the copy's new CRC would hide any damage.
func (b Batch) AppendedAt(timestamp int64) Batch {
	if b.MaxTimestamp() == timestamp {
		return b
	}
	return slices.Concat(b.HeaderAppendedAt(timestamp), b[HeaderSize:])
}

// HeaderAppendedAt returns only the header of what AppendedAt would return. The caller must follow it with b's records.
func (b Batch) HeaderAppendedAt(timestamp int64) Batch {
	stamped := slices.Clone(b[:HeaderSize])
	stamped.setInt64(maxTimestampAt, timestamp)
	binary.BigEndian.PutUint32(stamped[crcAt:], crc.Extend(stamped.checksum(), b[HeaderSize:]))
	return stamped
}

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch tells the incarnations of one producer id apart.
func (b Batch) ProducerEpoch() int16 { return b.int16At(producerEpochAt) }

// BaseSequence is the sequence number of the first record.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// Transactional reports whether the batch belongs to a transaction.
func (b Batch) Transactional() bool { return b.has(transactionalFlag) }

// Control reports whether the batch is a transaction's marker. Accept refuses such a batch from a producer.
func (b Batch) Control() bool { return b.has(controlFlag) }

// Codec is the compression of the records.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

func (b Batch) attributes() int16   { return b.int16At(attributesAt) }
func (b Batch) has(flag int16) bool { return b.attributes()&flag != 0 }
func (b Batch) checksum() uint32    { return crc.Of(b[attributesAt:]) }
func (b Batch) updateChecksum()     { binary.BigEndian.PutUint32(b[crcAt:], b.checksum()) }

// seal writes the length and the CRC. It must follow every other change to the batch.
func (b Batch) seal() {
	b.setInt32(lengthAt, int32(len(b)-prefixSize))
	b.updateChecksum()
}

func (b Batch) int16At(at int) int16 { return int16(binary.BigEndian.Uint16(b[at:])) }
func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) setInt16(at int, v int16) { binary.BigEndian.PutUint16(b[at:], uint16(v)) }
func (b Batch) setInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) setInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
