package groups

import (
	"math"

	"github.com/silt/silt/metadata/internal/pg"
)

// Only a plain commit changes a block. Whatever else changes some of its offsets first unpacks it, which turns it into rows. A
// damaged block stays, so that its offsets are never taken for missing ones.
const intoRows = `
INSERT INTO group_offsets SELECT o.* FROM taken, offsets_in(taken.b) AS o`

const unpackBlocks = `
WITH taken AS (
    DELETE FROM offset_blocks AS b WHERE is_sound(b) AND ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM offset_blocks WHERE slot = $1 AND group_id = $2 AND topic_id = k.topic_id AND first_partition = k.first)
        FROM unnest($3::uuid[], $4::integer[]) AS k (topic_id, first)))
    RETURNING b
)` + intoRows + keepLater

const deleteOffset = `
WITH pending AS (DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND partition = $4)
DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND partition = $4`

const isOld = `($4 OR retained_from < now() - $5::interval)`

// The other offsets of a block that has an old one become rows. A replay passes its stamp as $6, to spare the later offsets.
const deleteOldOffsets = `
WITH old_rows AS (DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND ` + isOld + ` AND ordinal < $6),
     taken AS (DELETE FROM offset_blocks AS b
               WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND ` + isOld + ` AND ($4 OR is_sound(b)) RETURNING b)` +
	intoRows + ` WHERE NOT (` + isOld + ` AND ordinal < $6)` + keepLater

// queueRemovals expires and deletes a group's offsets. It reports whether the write removes any, with their group or without.
func queueRemovals(tx *pg.Pipeline, w Write) bool {
	var deleted []TopicPartition
	for p, o := range w.Offsets {
		if o == nil {
			deleted = append(deleted, p)
		}
	}
	slot, id := SlotOf(w.ID), []byte(w.ID)
	for _, e := range w.Expired {
		tx.Queue(deleteOldOffsets, slot, id, e.Topic, e.All, OffsetRetention, int64(math.MaxInt64))
		rememberApart(tx, deleteOldOffsets, slot, id, e.Topic, e.All, OffsetRetention)
	}
	if len(deleted) > 0 {
		tx.Draft().Apart(func() {
			queueUnpack(tx, w.ID, deleted)
			for _, p := range deleted {
				tx.Queue(deleteOffset, slot, id, p.Topic, p.Partition)
				tx.Draft().Add(replayDeleteOffset, slot, id, p.Topic, p.Partition, tx.Draft().Stamp)
			}
		})
	}
	return w.Deleted || len(w.Expired)+len(deleted) > 0
}

// queueUnpack turns the blocks of some partitions into rows, and has a replay do the same.
func queueUnpack(tx *pg.Pipeline, group string, partitions []TopicPartition) {
	topics, firsts := blockColumns(partitions)
	tx.Remembering(func() { tx.Queue(unpackBlocks, SlotOf(group), []byte(group), topics, firsts) })
}

// blockColumns lists the blocks of some partitions, each once.
func blockColumns(partitions []TopicPartition) (topics [][16]byte, firsts []int32) {
	blocks := map[TopicPartition]bool{}
	for _, p := range partitions {
		blocks[TopicPartition{p.Topic, firstInBlock(p.Partition)}] = true
	}
	for first := range blocks {
		topics, firsts = append(topics, first.Topic), append(firsts, first.Partition)
	}
	return topics, firsts
}
