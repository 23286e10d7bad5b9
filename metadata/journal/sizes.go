package journal

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectFoldedLogs = `SELECT partition_id, start_offset, head, bytes FROM logs WHERE shard = $1 AND partition_id = ANY ($2)`

// A foldedLog is a partition as of its shard's last fold, a few seconds ago at most.
type foldedLog struct {
	start, head ledger.Offset
	bytes       int64
}

// foldedLogs returns the partitions as of their shards' last folds. It reads only the plain tables, so it does not make this process
// load and refresh views of those shards.
func (ix *Index) foldedLogs(ctx context.Context, partitions []ledger.Partition) (map[ledger.PartitionID]foldedLog, error) {
	byShard := map[ledger.Shard][]int64{}
	for _, p := range partitions {
		byShard[p.Shard] = append(byShard[p.Shard], int64(p.ID))
	}
	var id ledger.PartitionID
	var row foldedLog
	folded := map[ledger.PartitionID]foldedLog{}
	db := ix.pool.Work.Pipeline()
	for shard, ids := range byShard {
		pg.EachRow(db.Queue(selectFoldedLogs, shard, ids), []any{&id, &row.start, &row.head, &row.bytes}, func() error {
			folded[id] = row
			return nil
		})
	}
	return folded, db.Send(ctx)
}

// Sizes returns how many bytes each partition holds, given its confirmed log. Bytes before a partition's start count until the
// compactor has dropped them.
func (ix *Index) Sizes(ctx context.Context, partitions []ledger.Partition, logs []ledger.Log) ([]int64, error) {
	folded, err := ix.foldedLogs(ctx, partitions)
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(partitions))
	for i, p := range partitions {
		sizes[i] = folded[p.ID].bytes
		for _, slice := range logs[i].RecentFrom(folded[p.ID].head) {
			sizes[i] += slice.Length
		}
	}
	return sizes, nil
}
