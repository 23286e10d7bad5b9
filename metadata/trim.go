package metadata

import (
	"context"

	"github.com/silt/silt/internal/ledger"
)

// A Trim asks to drop a partition's records before an offset.
type Trim struct {
	Partition ledger.Partition
	Before    ledger.Offset
}

// Trim moves the starts of partitions, in one transaction, and returns ledger.Trim's verdict on each.
// It fails with ErrFenced if one of the topics on whose configs the trims rest has changed.
func (s *Store) Trim(ctx context.Context, trims []Trim, unchanged ...*Topic) ([]ledger.Verdict, error) {
	n := needs{}
	for _, trim := range trims {
		shard := n.of(trim.Partition.Shard)
		shard.Partitions = append(shard.Partitions, trim.Partition.ID)
	}
	verdicts := make([]ledger.Verdict, len(trims))
	var t *turn
	err := transact(ctx, s.work, func(tx *session) (err error) {
		checkTopics := queueTopicLocks(tx, unchanged)
		if t, err = s.takeTurn(ctx, tx, n); err != nil {
			return err
		}
		if err := checkTopics(); err != nil {
			return err
		}
		entries := ledger.Entries{}
		for i, trim := range trims {
			verdicts[i] = ledger.Trim(t.scratch, entries, trim.Partition, trim.Before)
		}
		return t.append(tx, entries)
	})
	if err != nil {
		return nil, err
	}
	t.publish()
	return verdicts, nil
}
