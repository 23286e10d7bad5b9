package batch

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
)

// The Produce versions that changed what a request may carry.
const (
	firstVersionWithoutMessageSets = 3
	firstVersionWithZstd           = 7
)

// Rules are what a request and its topic demand of a batch. Zero does not turn a limit off, and only MaxExpandedBytes has a default.
type Rules struct {
	ProduceVersion int16

	MaxBytes             int // The limit on the batch, compressed.
	MaxDecompressedBytes int // The limit on each record in a compressed batch, as Kafka counts it.
	MaxExpandedBytes     int // The limit on all its records together. The constant of this name is its default and its maximum.

	Recompress bool // Store the records in Codec, whichever codec the producer used.
	Codec      Codec

	RequireKeys   bool
	LogAppendTime bool // Stamp the batch with Now and disregard the producer's timestamps.

	Now                     int64 // In milliseconds.
	BeforeMaxMs, AfterMaxMs int64 // How far from Now a record's timestamp may lie.
}

func (r Rules) room() int { return cmp.Or(r.MaxExpandedBytes, MaxExpandedBytes) }

// Accept validates what a producer sent for one partition, and returns the batch to store. That batch has base offset 0,
// no leader epoch and a correct max timestamp. Accept rewrites the header in place, so the result shares memory with records,
// unless they had to be converted from an older format or recompressed. Every error is an *Error, and leaves records unchanged.
func Accept(records []byte, rules Rules) (Batch, error) {
	if rules.ProduceVersion < firstVersionWithoutMessageSets && isMessageSet(records) {
		converted, err := convert(records, rules.room())
		if err != nil {
			return nil, err
		}
		records = converted
	}
	b, err := soleBatch(records)
	if err != nil {
		return nil, err
	}
	if err := b.checkEnvelope(rules); err != nil {
		return nil, err
	}
	if err := b.checkHeader(rules); err != nil {
		return nil, err
	}
	maxTimestamp, err := b.checkRecords(rules)
	if err != nil {
		return nil, err
	}
	if rules.Recompress && b.Codec() != rules.Codec {
		if b, err = b.recompress(rules); err != nil {
			return nil, err
		}
	}
	b.stamp(maxTimestamp, rules)
	return b, nil
}

// soleBatch returns an error unless records are exactly one batch of the current format.
func soleBatch(records []byte) (Batch, error) {
	if len(records) < prefixSize {
		return nil, refuse(kerr.InvalidRecord, "the partition's data holds no batch")
	}
	size := declaredSize(records)
	switch {
	case size < minMessageSize:
		return nil, refuse(kerr.CorruptMessage, "the batch claims an impossible size of %d bytes", size)
	case len(records) > magicAt && records[magicAt] > currentMagic:
		return nil, refuse(kerr.CorruptMessage, "there is no record format %d", records[magicAt])
	case size > int64(len(records)):
		return nil, refuse(kerr.InvalidRecord, "the batch claims %d bytes but has %d", size, len(records))
	case records[magicAt] != currentMagic:
		return nil, refuse(kerr.InvalidRecord, "record format %d needs Produce v2 or older", records[magicAt])
	case size < HeaderSize:
		return nil, refuse(kerr.CorruptMessage, "the batch's %d bytes are too few for its header", size)
	case size < int64(len(records)):
		return nil, refuse(kerr.InvalidRecord, "the partition's data goes on after its one batch")
	}
	return records, nil
}

// checkEnvelope checks the codec, the size and the CRC, before any other field is trusted or any record is decompressed.
func (b Batch) checkEnvelope(rules Rules) error {
	if b.Codec() == Zstd && rules.ProduceVersion < firstVersionWithZstd {
		return refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v%d or newer", firstVersionWithZstd)
	}
	if len(b) > rules.MaxBytes {
		return refuse(kerr.MessageTooLarge, "the batch has %d bytes and max.message.bytes is %d", len(b), rules.MaxBytes)
	}
	if err := b.Verify(); err != nil {
		return refuse(kerr.CorruptMessage, "%v", err)
	}
	return nil
}

func (b Batch) checkHeader(rules Rules) error {
	switch {
	case b.BaseOffset() != 0:
		return refuse(kerr.InvalidRecord, "a producer's batch must have base offset 0, not %d", b.BaseOffset())
	case b.Codec() > Zstd:
		return refuse(kerr.InvalidRecord, "there is no %v", b.Codec())
	case b.Count() <= 0:
		return refuse(kerr.InvalidRecord, "the batch claims %d records", b.Count())
	case b.LastOffsetDelta() != b.Count()-1:
		return refuse(kerr.InvalidRecord, "%d records cannot end at offset delta %d", b.Count(), b.LastOffsetDelta())
	case b.Control():
		return refuse(kerr.InvalidRecord, "a producer may not write a control batch")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return refuse(kerr.InvalidRecord, "producer %d sent the negative sequence %d", b.ProducerID(), b.BaseSequence())
	case rules.LogAppendTime && b.has(logAppendTimeFlag): // On other topics Kafka just clears the flag.
		return refuse(kerr.InvalidTimestamp, "a producer may not set the log append time")
	}
	return nil
}

// stamp writes the header fields that the broker decides. These include the max timestamp, because some clients
// leave it unset, and both retention and lookups by time depend on it.
func (b Batch) stamp(maxTimestamp int64, rules Rules) {
	b.setInt32(leaderEpochAt, none)

	attributes := b.attributes() &^ logAppendTimeFlag
	if rules.LogAppendTime {
		attributes |= logAppendTimeFlag
		maxTimestamp = rules.Now
	}
	if attributes != b.attributes() || maxTimestamp != b.MaxTimestamp() {
		b.setInt16(attributesAt, attributes)
		b.setInt64(maxTimestampAt, maxTimestamp)
		b.updateChecksum()
	}
}
