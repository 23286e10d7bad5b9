package groups

import (
	"encoding/binary"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

// A replay may run these on a database that has them already, and later writes too. Ordinals and stamps come from one sequence, and
// are drawn under the group's lock, so a row whose ordinal is not below the stamp was written by that transaction or a later one.

// If a slot has a higher epoch than an offset was committed under, the database has all that the old coordinator wrote. The new one
// may have deleted the offset since.
const replayOffsets = `
WITH given AS (
    SELECT slot, group_id, topic_id, partition, next_offset, metadata, now() + longer * interval '1 millisecond', stamp AS ordinal
    FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::bigint[], $6::bytea[], $7::bigint[], $8::bigint[], $9::bigint[])
         AS k (slot, group_id, topic_id, partition, next_offset, metadata, longer, epoch, stamp)
    WHERE k.epoch >= (SELECT epoch FROM coordinators WHERE slot = k.slot)
)` + writeGiven

// replayBlocks is replayOffsets for commits that wrote every offset of a block.
const replayBlocks = `
WITH given AS (
    SELECT o.*
    FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::bytea[], $6::bytea[], $7::bytea[], $8::bigint[], $9::bigint[])
         AS k (slot, group_id, topic_id, first, offsets, metadata, ages, epoch, stamp),
         offsets_in(ROW(k.slot, k.group_id, k.topic_id, k.first, '-infinity', k.offsets, k.metadata, k.ages)) AS o
    WHERE k.epoch >= (SELECT epoch FROM coordinators WHERE slot = k.slot)
)` + writeGiven

// writeGiven unpacks the blocks of the given offsets, and keeps the newest offset of each partition.
const writeGiven = `, taken AS (
    DELETE FROM offset_blocks AS b WHERE is_sound(b) AND ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM offset_blocks
                WHERE slot = k.slot AND group_id = k.group_id AND topic_id = k.topic_id AND first_partition = k.first)
        FROM (SELECT DISTINCT slot, group_id, topic_id, partition & -32 AS first FROM given) AS k))
    RETURNING b
)
INSERT INTO group_offsets SELECT DISTINCT ON (slot, group_id, topic_id, partition) *
FROM (SELECT * FROM given UNION ALL SELECT o.* FROM taken, offsets_in(taken.b) AS o) AS offsets
ORDER BY slot, group_id, topic_id, partition, ordinal DESC` + keepLater

const replayPendingOffsets = `
INSERT INTO pending_offsets (slot, group_id, transaction_id, topic_id, partition, next_offset, metadata, ordinal)
SELECT $1, $2, $3, *, $8::bigint FROM unnest($4::uuid[], $5::integer[], $6::bigint[], $7::bytea[])` + replacePendingOffset

const replayDeleteOffset = `
WITH pending AS (
    DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND partition = $4 AND ordinal < $5
)
DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND partition = $4 AND ordinal < $5`

const replayDeleteAllOffsets = `
WITH pending AS (DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2 AND ordinal < $3),
     old_rows AS (DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2 AND ordinal < $3),
     taken AS (DELETE FROM offset_blocks AS b WHERE slot = $1 AND group_id = $2 AND is_sound(b) RETURNING b)` +
	intoRows + ` WHERE ordinal >= $3` + keepLater

const replayDeleteGroup = `
WITH members AS (DELETE FROM group_members WHERE slot = $1 AND group_id = $2)
DELETE FROM groups WHERE slot = $1 AND group_id = $2`

const replayTakeOver = `UPDATE coordinators SET epoch = greatest(epoch, $2) WHERE slot = $1`

const selectGroupStamp = `SELECT coalesce((SELECT stamp FROM groups WHERE slot = $1 AND group_id = $2), 0)`

// groupChain is the history of a group's state, and of the transactions that committed its offsets.
func groupChain(id string) redo.Chain {
	return redo.Chain{Name: "group " + id, Read: redo.NewStatement(selectGroupStamp, SlotOf(id), []byte(id)), Unique: true, Removable: true}
}

// rememberApart adds a statement that is replayed whatever becomes of the rest of the transaction. Its last argument is the stamp.
func rememberApart(tx *pg.Pipeline, sql string, args ...any) {
	d := tx.Draft()
	d.Apart(func() { d.Add(sql, append(args, d.Stamp)...) })
}

// rememberOffsets remembers each of the commit's offsets by itself.
func (c *blockCommit) rememberOffsets(tx *pg.Pipeline) {
	id := []byte(c.group)
	for _, o := range c.offsets {
		tx.Draft().Latest(replayOffsets, offsetKey(c.group, TopicPartition{c.first.Topic, o.partition}),
			c.slot, id, c.first.Topic, o.partition, o.Offset, []byte(o.Metadata), o.longer(), c.epoch)
	}
}

// rememberBlock remembers the block as one row if the commit wrote all of it. A replay must not write the offsets of earlier commits,
// since one of them may be a transaction's that the replay refuses.
func (c *blockCommit) rememberBlock(tx *pg.Pipeline, p packedBlock) {
	if len(c.offsets) < p.count() {
		c.rememberOffsets(tx)
		return
	}
	// The row replaces only one for the same partitions. A partition that has left the block needs the older row if its deletion is lost.
	var places uint32
	for _, o := range c.offsets {
		places |= 1 << (o.partition % blockSize)
	}
	tx.Draft().Latest(replayBlocks, string(binary.BigEndian.AppendUint32(nil, places))+offsetKey(c.group, c.first),
		c.slot, []byte(c.group), c.first.Topic, c.first.Partition, p.offsets, p.metadata, p.ages, c.epoch)
}

func offsetKey(group string, p TopicPartition) string {
	var key [20]byte
	copy(key[:], p.Topic[:])
	binary.BigEndian.PutUint32(key[16:], uint32(p.Partition))
	return string(key[:]) + group
}
