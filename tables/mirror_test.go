package tables

import (
	"slices"
	"testing"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/wire"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/mirror/sink"
)

// sourceBatch returns a batch as another cluster would serve it, with a record for each key.
func sourceBatch(base int64, keys ...string) wire.Batch {
	var records []wire.Record
	for _, key := range keys {
		records = append(records, wire.Record{Timestamp: 1e12, Key: []byte(key)})
	}
	b := wire.NewBatch(wire.Uncompressed, records...)
	b.FirstOffset = base
	return b
}

func TestAMirroredTopicsLateStartAndHolesAreNotExpiredOffsets(t *testing.T) {
	r := newRig(t)
	w := r.worker()
	topic := journal.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 1, Configs: topicconfig.Overrides{"iceberg.mode": "raw"}}
	r.eventually("the cluster takes a mirrored topic", func() bool {
		return w.store.Mirrors.Create(t.Context(), topic, journal.Source{Cluster: "source", TopicID: [16]byte{1}}) == nil
	})
	writer := sink.NewWriter(sink.Config{Store: w.store, Bucket: w.bucket, FlushInterval: time.Millisecond, Logger: r.logger()})
	r.background(writer.Run)
	cursors, err := writer.Open(t.Context(), w.store.Topics.ByName("t"))
	r.check(err)
	mirror := func(start ledger.Offset, batches ...[]byte) {
		r.check(writer.Add(t.Context(), cursors[0], sink.Fetched{Records: slices.Concat(batches...), Start: start}))
		r.check(writer.Flush(t.Context()))
		w.settle()
	}
	w.settle()

	const producer, transactional = 7, 0x10
	open := sourceBatch(1020, "d").From(producer, 0, 0)
	open.Attributes |= transactional
	mirror(1001, sourceBatch(1000, "gone", "a", "b").Bytes(), sourceBatch(1010, "c").Bytes(), open.Bytes())
	r.wantRows("t", "0/1001:a", "0/1002:b", "0/1010:c")
	r.want("progress up to the open transaction", r.table("t").Next, []int{1020})
	r.want("expired", r.table("t").Expired, 0)

	marker := batch.Marker(producer, 0, true, 1e12)
	marker.SetBaseOffset(1030)
	mirror(1001, marker)
	mirror(1036, sourceBatch(1036, "e").Bytes())
	r.wantRows("t", "0/1001:a", "0/1002:b", "0/1010:c", "0/1020:d", "0/1036:e")
	r.want("offsets that the source deleted before they were copied", r.table("t").Expired, 5)
}
