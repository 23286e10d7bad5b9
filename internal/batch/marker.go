package batch

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Marker returns the control batch that ends a producer's transaction in a partition.
func Marker(producerID int64, epoch int16, commit bool, timestamp int64) Batch {
	// The key is a version and the marker's type. The value is a version and a coordinator's epoch, which Silt does not have.
	record := kmsg.Record{Key: []byte{0, 0, 0, 0}, Value: make([]byte, 2+4)}
	if commit {
		record.Key[3] = 1
	}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	b := Batch((&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: transactionalFlag | controlFlag,
		FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		ProducerID: producerID, ProducerEpoch: epoch, FirstSequence: -1,
		NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil))
	b.seal()
	return b
}

// DeleteHorizon is the time stamped on a marker by WithDeleteHorizon, if any.
// It ignores the delete horizon flag on any other batch, because a producer may have set it.
func (b Batch) DeleteHorizon() (ms int64, ok bool) {
	if !b.Control() || !b.has(deleteHorizonFlag) {
		return 0, false
	}
	return b.int64At(baseTimestampAt), true
}

// WithDeleteHorizon returns a copy of a marker that says when the marker may be removed. As in Kafka, that time replaces the base
// timestamp, and the record's timestamp delta changes so that the record keeps its timestamp. The copy may be a few bytes longer.
// If b is damaged or is not a marker, it is copied unchanged, because a new CRC would hide any damage.
func (b Batch) WithDeleteHorizon(ms int64) Batch {
	var r record
	rest, err := r.read(b[HeaderSize:])
	if err != nil || len(rest) > 0 || !b.Control() || b.Verify() != nil {
		return slices.Clone(b)
	}
	c := cursor{data: b[len(b)-r.size:]}
	c.skip(1)
	c.varint64()
	fields := binary.AppendVarint([]byte{0}, b.createTime(r)-ms)
	fields = append(fields, c.data[c.at:]...)

	stamped := slices.Concat(b[:HeaderSize], binary.AppendVarint(nil, int64(len(fields))), fields)
	stamped.setInt16(attributesAt, b.attributes()|deleteHorizonFlag)
	stamped.setInt64(baseTimestampAt, ms)
	stamped.seal()
	return stamped
}
