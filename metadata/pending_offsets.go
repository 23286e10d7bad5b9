package metadata

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/ledger"
)

const upsertPendingOffsets = `
INSERT INTO pending_offsets (slot, group_id, transaction_id, topic_id, partition, next_offset, metadata)
SELECT $1, $2, $3, * FROM unnest($4::uuid[], $5::integer[], $6::bigint[], $7::bytea[])
ON CONFLICT (slot, group_id, transaction_id, topic_id, partition) DO UPDATE
SET next_offset = excluded.next_offset, metadata = excluded.metadata, ordinal = excluded.ordinal`

const endPendingOffsets = `
WITH pending AS (DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2 AND transaction_id = $3 RETURNING *)
INSERT INTO group_offsets AS o (slot, group_id, topic_id, partition, next_offset, metadata, retained_from, ordinal)
SELECT slot, group_id, topic_id, partition, next_offset, metadata, now(), ordinal FROM pending WHERE $4
ON CONFLICT (slot, group_id, topic_id, partition) DO UPDATE
SET next_offset = excluded.next_offset, metadata = excluded.metadata, retained_from = excluded.retained_from,
    ordinal = excluded.ordinal
WHERE o.ordinal < excluded.ordinal`

// A GroupFence is the claim and the generation under which a group's coordinator admitted a commit.
type GroupFence struct {
	Group      string
	Claim      Claim
	Generation int32
}

// CommitInTransaction stores offsets that take effect if the sender's transaction commits.
// It returns ErrFenced if the group has moved on since it admitted them, and must be asked again.
func (s *Store) CommitInTransaction(
	ctx context.Context, id string, sender ledger.Sender, fence GroupFence, offsets map[TopicPartition]*CommittedOffset,
) error {
	var topics [][16]byte
	var partitions []int32
	var next []int64
	var metadata [][]byte
	for p, o := range offsets {
		topics, partitions = append(topics, p.Topic), append(partitions, p.Partition)
		next, metadata = append(next, int64(o.Offset)), append(metadata, []byte(o.Metadata))
	}
	_, err := s.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		if err := c.AdmitOffsets(sender, fence.Group, c.now); err != nil {
			return nil, err
		}
		allowed := queueGroupChecks(c.session, []Claim{fence.Claim}, []GroupWrite{{ID: fence.Group, Generation: &fence.Generation}})
		if err := c.send(ctx); err != nil {
			return nil, err
		}
		if !allowed[fence.Claim.Slot] {
			return nil, fmt.Errorf("%w: the group has moved on", ErrFenced)
		}
		c.queue(upsertPendingOffsets, fence.Claim.Slot, []byte(fence.Group), []byte(id), topics, partitions, next, metadata)
		return nil, nil
	})
	return err
}

func queuePendingOffsetsEnd(tx *session, id string, ending *ledger.Ending) {
	if len(ending.Groups) == 0 {
		return
	}
	queueGroupLocks(tx, ending.Groups)
	for _, group := range ending.Groups {
		tx.queue(endPendingOffsets, SlotOf(group), []byte(group), []byte(id), ending.Marker.Outcome == ledger.Committed)
	}
}
