package groups

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectSlotBlocks = `
SELECT k.*, EXISTS (SELECT ` + rowsOfBlock + ` OFFSET 0)
FROM (SELECT slot, group_id, topic_id, first_partition AS first, retained_from, offsets, metadata, ages
      FROM offset_blocks WHERE slot = $1) AS k`

var errStoredTwice = errors.New("they have both a block of offsets and rows")

// AuditBlocks reports each block of offsets that cannot be read, or whose partitions have rows too.
func (s *Store) AuditBlocks(ctx context.Context, found func(group string, fault error)) error {
	for slot := range ledger.Shard(ledger.Shards) {
		var group []byte
		var first TopicPartition
		var packed packedBlock
		var hasRows bool
		columns := append(append([]any{nil, &group, &first.Topic, &first.Partition}, packed.columns()...), &hasRows)
		db := s.pool.Work.Pipeline()
		pg.EachRow(db.Queue(selectSlotBlocks, slot), columns, func() error {
			_, fault := packed.unpack()
			if fault == nil && hasRows {
				fault = errStoredTwice
			}
			if fault != nil {
				found(string(group), fmt.Errorf("topic id %s partitions %d to %d: %w",
					uuid.UUID(first.Topic), first.Partition, first.Partition+blockSize-1, fault))
			}
			return nil
		})
		if err := db.Send(ctx); err != nil {
			return err
		}
	}
	return nil
}
