package journal

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const insertSlices = `
INSERT INTO slices (partition_id, start_offset, end_offset, writer, number, tier, shard,
                    bytes, max_timestamp, first_stamp, committed_at, packed, arrivals)
SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::smallint[], $7::smallint[],
                     $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bytea[], $13::bytea[])`

// A PartitionOffset is an offset in a given partition.
type PartitionOffset struct {
	Partition ledger.PartitionID
	Offset    ledger.Offset
}

// OffsetColumns splits partitions and their offsets into the two arrays that a statement passes to unnest.
func OffsetColumns(all []PartitionOffset) (partitions, offsets []int64) {
	for _, p := range all {
		partitions, offsets = append(partitions, int64(p.Partition)), append(offsets, int64(p.Offset))
	}
	return partitions, offsets
}

// rowKeys is the columns that tell an index row apart from any row that has replaced it.
type rowKeys struct {
	partitions, starts, ends, writers, numbers []int64
	tiers                                      []int16
}

// RowKeys returns the columns that identify index rows, as six arrays for unnest: partition, start offset, end offset, writer,
// number and tier.
func RowKeys(rows []ledger.Row) []any {
	var k rowKeys
	for _, r := range rows {
		k.partitions, k.tiers = append(k.partitions, int64(r.Partition.ID)), append(k.tiers, r.Tier)
		k.starts, k.ends = append(k.starts, int64(r.Start())), append(k.ends, int64(r.End()))
		k.writers, k.numbers = append(k.writers, int64(r.Segment().Writer)), append(k.numbers, r.Segment().Number)
	}
	return []any{k.partitions, k.starts, k.ends, k.writers, k.numbers, k.tiers}
}

// QueueRows queues the insertion of rows into the index.
func QueueRows(tx *pg.Pipeline, rows []ledger.Row) {
	var shards []int16
	var sizes, timestamps, stamps, committed []int64
	var packed, arrivals [][]byte
	for _, r := range rows {
		shards, sizes = append(shards, int16(r.Partition.Shard)), append(sizes, r.Bytes())
		timestamps, stamps = append(timestamps, r.MaxTimestamp()), append(stamps, r.FirstStamp)
		committed, packed = append(committed, r.Slices[0].CommittedAt), append(packed, ledger.PackSlices(r.Slices))
		arrivals = append(arrivals, ledger.PackArrivals(r.Arrivals))
	}
	tx.Queue(insertSlices, append(RowKeys(rows), shards, sizes, timestamps, stamps, committed, packed, arrivals)...)
}
