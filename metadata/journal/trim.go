package journal

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// A Trim asks to drop a partition's records before an offset.
type Trim struct {
	Partition ledger.Partition
	Before    ledger.Offset
}

// Trim moves the starts of partitions, in one transaction, and returns ledger.Trim's verdict on each. unchanged lists the topics
// whose configs the trims were decided from. Trim fails with ErrConflict if one of them has changed.
func (ts *Topics) Trim(ctx context.Context, trims []Trim, unchanged ...*Topic) ([]ledger.Verdict, error) {
	n := needs{}
	for _, trim := range trims {
		shard := n.of(trim.Partition.Shard)
		shard.Partitions = append(shard.Partitions, trim.Partition.ID)
	}
	verdicts := make([]ledger.Verdict, len(trims))
	var locked *lockedShards
	err := ts.pool.Work.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		checkTopics := QueueTopicLocks(tx, unchanged)
		if locked, err = ts.views.lock(ctx, tx, n); err != nil {
			return err
		}
		if err := checkTopics(); err != nil {
			return err
		}
		entries := ledger.Entries{}
		for i, trim := range trims {
			verdicts[i] = ledger.Trim(locked.scratch, entries, trim.Partition, trim.Before)
		}
		return locked.append(tx, entries)
	})
	if err != nil {
		return nil, err
	}
	locked.publish()
	return verdicts, nil
}
