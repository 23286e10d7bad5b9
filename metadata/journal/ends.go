package journal

import (
	"context"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectUnfoldedEntries = `
SELECT j.entry FROM folds AS f, LATERAL (SELECT entry FROM journal WHERE shard = f.shard AND seq > f.mark OFFSET 0) AS j
WHERE f.shard = ANY ($1)`

// Ends returns where the partitions begin and end now, as logs that have nothing else. It suits a caller that asks every few seconds,
// because it does not make this process load and refresh views of their shards.
func (ix *Index) Ends(ctx context.Context, partitions []ledger.Partition) (map[ledger.PartitionID]ledger.Log, error) {
	ends := make(map[ledger.PartitionID]ledger.Log, len(partitions))
	var shards []int16
	for _, p := range partitions {
		ends[p.ID], shards = ledger.Log{}, append(shards, int16(p.Shard))
	}
	slices.Sort(shards)
	raise := func(id ledger.PartitionID, start, head ledger.Offset) {
		if log, wanted := ends[id]; wanted {
			ends[id] = ledger.Log{Start: max(log.Start, start), Head: max(log.Head, head)}
		}
	}
	// The entries are read first, so that one which is folded meanwhile is seen twice and not missed.
	var packed []byte
	db := ix.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectUnfoldedEntries, slices.Compact(shards)), []any{&packed}, func() error {
		// An entry that cannot be read stops its own shard, and must not hide the others.
		if e, err := ledger.UnpackEntry(packed); err == nil {
			for _, log := range ledger.Fold([]*ledger.Entry{e}).Logs {
				raise(log.Partition, log.Start, log.Head)
			}
		}
		return nil
	})
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	folded, err := ix.foldedLogs(ctx, partitions)
	for id, log := range folded {
		raise(id, log.start, log.head)
	}
	return ends, err
}
