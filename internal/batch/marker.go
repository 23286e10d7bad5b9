package batch

import (
	"encoding/binary"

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
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-lengthAt-4))
	b.updateChecksum()
	return b
}
