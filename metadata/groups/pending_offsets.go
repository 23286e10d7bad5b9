package groups

import (
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const upsertPendingOffsets = `
INSERT INTO pending_offsets (slot, group_id, transaction_id, topic_id, partition, next_offset, metadata)
SELECT $1, $2, $3, * FROM unnest($4::uuid[], $5::integer[], $6::bigint[], $7::bytea[])` + replacePendingOffset

const replacePendingOffset = `
ON CONFLICT (slot, group_id, transaction_id, topic_id, partition) DO UPDATE
SET next_offset = excluded.next_offset, metadata = excluded.metadata, ordinal = excluded.ordinal`

const endPendingOffsets = `
WITH pending AS (DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2 AND transaction_id = $3 RETURNING *)
INSERT INTO group_offsets (slot, group_id, topic_id, partition, next_offset, metadata, retained_from, ordinal)
SELECT slot, group_id, topic_id, partition, next_offset, metadata, now(), ordinal FROM pending WHERE $4` + keepLater

const stampGroup = `UPDATE groups SET stamp = $3 WHERE slot = $1 AND group_id = $2`

// A Fence is the claim and the generation under which a group's coordinator admitted a commit.
type Fence struct {
	Group      string
	Claim      Claim
	Generation int32
}

// QueueFenceCheck locks the fence's claim and group until tx ends. Call check once tx is sent:
// it fails with ErrConflict if the slot has been taken over or the group has another generation.
func QueueFenceCheck(tx *pg.Pipeline, fence Fence) (check func() error) {
	allowed, _ := queueGroupChecks(tx, []Claim{fence.Claim}, []Write{{ID: fence.Group, Generation: &fence.Generation}}, new(int64))
	return func() error {
		if !allowed[fence.Claim.Slot] {
			return fmt.Errorf("%w: the group has moved on", pg.ErrConflict)
		}
		return nil
	}
}

// QueuePendingOffsets stores offsets that stay pending until the transaction of a transactional id ends.
func QueuePendingOffsets(tx *pg.Pipeline, id string, fence Fence, offsets map[TopicPartition]*CommittedOffset) {
	var topics [][16]byte
	var partitions []int32
	var next []int64
	var metadata [][]byte
	for p, o := range offsets {
		topics, partitions = append(topics, p.Topic), append(partitions, p.Partition)
		next, metadata = append(next, int64(o.Offset)), append(metadata, []byte(o.Metadata))
	}
	queueUnpack(tx, fence.Group, slices.Collect(maps.Keys(offsets)))
	tx.Queue(upsertPendingOffsets, fence.Claim.Slot, []byte(fence.Group), []byte(id), topics, partitions, next, metadata)
	draft := tx.Draft()
	draft.Add(replayPendingOffsets, fence.Claim.Slot, []byte(fence.Group), []byte(id), topics, partitions, next, metadata, draft.Stamp)
}

// QueuePendingOffsetsEnd makes a transaction's pending offsets the committed ones if it commits, and drops them if it aborts.
//
// Call stampGroups once tx is sent. It chains a commit to the one before it in each group. If that one is lost, a replay must not
// move the group's offsets past the records that it had consumed.
func QueuePendingOffsetsEnd(tx *pg.Pipeline, id string, ending *ledger.Ending) (stampGroups func()) {
	if len(ending.Groups) == 0 {
		return func() {}
	}
	stamps, committed := queueGroupLocks(tx, ending.Groups, func(map[string]int32) {}), ending.Marker.Outcome == ledger.Committed
	for _, group := range ending.Groups {
		tx.Remembering(func() { tx.Queue(endPendingOffsets, SlotOf(group), []byte(group), []byte(id), committed) })
	}
	return func() {
		if !committed {
			return
		}
		for group, stamp := range stamps {
			chain := groupChain(group)
			tx.Draft().Found(chain, stamp)
			tx.Remembering(func() { tx.Queue(stampGroup, SlotOf(group), []byte(group), tx.Draft().Restamp(chain.Name)) })
		}
	}
}
