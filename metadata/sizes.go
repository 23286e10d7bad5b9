package metadata

import (
	"context"

	"github.com/silt/silt/internal/ledger"
)

const selectSizes = `SELECT partition_id, head, bytes FROM logs WHERE shard = $1 AND partition_id = ANY ($2)`

// Sizes returns the bytes that each partition holds, given its confirmed log.
// Those before its start count until the compactor has dropped them.
func (s *Store) Sizes(ctx context.Context, partitions []ledger.Partition, logs []ledger.Log) ([]int64, error) {
	byShard := map[ledger.Shard][]int64{}
	for _, p := range partitions {
		byShard[p.Shard] = append(byShard[p.Shard], int64(p.ID))
	}
	type fold struct {
		head  ledger.Offset
		bytes int64
	}
	var id ledger.PartitionID
	var row fold
	folded := map[ledger.PartitionID]fold{}
	db := read(s.work)
	for shard, ids := range byShard {
		eachRow(db.queue(selectSizes, shard, ids), []any{&id, &row.head, &row.bytes}, func() error {
			folded[id] = row
			return nil
		})
	}
	if err := db.send(ctx); err != nil {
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
