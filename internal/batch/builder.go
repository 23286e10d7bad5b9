package batch

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Builder makes an uncompressed batch of records that Silt writes itself. Its zero value is empty.
type Builder struct {
	count   int32
	records []byte
}

// Add appends a record's key, value and headers, unless the batch has a record already and would grow beyond limit bytes.
func (b *Builder) Add(r kmsg.Record, limit int) (added bool) {
	fields := (&kmsg.Record{OffsetDelta: b.count, Key: r.Key, Value: r.Value, Headers: r.Headers}).AppendTo(nil)[1:] // Without its length.
	grown := append(binary.AppendVarint(b.records, int64(len(fields))), fields...)
	if b.count > 0 && HeaderSize+len(grown) > limit {
		return false
	}
	b.records, b.count = grown, b.count+1
	return true
}

// Batch returns the batch, whose records all have the timestamp.
func (b *Builder) Batch(timestamp int64) Batch {
	built := Batch((&kmsg.RecordBatch{
		PartitionLeaderEpoch: none, Magic: currentMagic, LastOffsetDelta: b.count - 1, FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		ProducerID: none, ProducerEpoch: none, FirstSequence: none, NumRecords: b.count, Records: b.records,
	}).AppendTo(nil))
	built.seal()
	return built
}
