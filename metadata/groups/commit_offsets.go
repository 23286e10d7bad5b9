package groups

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// packFrom is how many of a block's partitions one write must commit for their rows to become a block. Later commits go to that
// block, however few partitions they have. If they did not, members that share a block would pack and unpack it in turn.
const packFrom = 8

// blockKeys is the blocks that a statement is given, each with its place i in the arrays, counted from 1.
const blockKeys = `unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[]) WITH ORDINALITY AS k (slot, group_id, topic_id, first, i)`

const selectBlocks = `
SELECT k.i, b.* FROM ` + blockKeys + `,
     LATERAL (SELECT retained_from, offsets, metadata, ages FROM offset_blocks
              WHERE slot = k.slot AND group_id = k.group_id AND topic_id = k.topic_id AND first_partition = k.first LIMIT 1) AS b`

const rowsOfBlock = `
FROM group_offsets WHERE slot = k.slot AND group_id = k.group_id AND topic_id = k.topic_id AND partition BETWEEN k.first AND k.first + 31`

// A gateway of storage version 1 reads no blocks, and the end of a transaction writes only rows.
const selectPackable = `
SELECT k.i FROM ` + blockKeys + `
WHERE (SELECT version >= 2 FROM version_gate WHERE one)
  AND NOT EXISTS (SELECT FROM pending_offsets WHERE slot = k.slot AND group_id = k.group_id OFFSET 0)
  AND NOT EXISTS (SELECT ` + rowsOfBlock + ` AND length(metadata) > $5 OFFSET 0)`

const takeRows = `
DELETE FROM group_offsets
WHERE ctid = ANY (ARRAY(SELECT o.ctid FROM ` + blockKeys + `, LATERAL (SELECT ctid ` + rowsOfBlock + ` OFFSET 0) AS o))
RETURNING group_id, topic_id, partition, next_offset, metadata, retained_from, ordinal`

const upsertBlocks = `
INSERT INTO offset_blocks (slot, group_id, topic_id, first_partition, retained_from, offsets, metadata, ages)
SELECT * FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::timestamptz[], $6::bytea[], $7::bytea[], $8::bytea[])
ON CONFLICT (slot, group_id, topic_id, first_partition) DO UPDATE
SET retained_from = excluded.retained_from, offsets = excluded.offsets, metadata = excluded.metadata, ages = excluded.ages`

const upsertOffsets = `
INSERT INTO group_offsets (slot, group_id, topic_id, partition, next_offset, metadata, retained_from)
SELECT slot, group_id, topic_id, partition, next_offset, metadata, now() + longer * interval '1 millisecond'
FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::bigint[], $6::bytea[], $7::bigint[])
     AS o (slot, group_id, topic_id, partition, next_offset, metadata, longer)` + replaceOffset

const replaceOffset = `
ON CONFLICT (slot, group_id, topic_id, partition) DO UPDATE
SET next_offset = excluded.next_offset, metadata = excluded.metadata, retained_from = excluded.retained_from,
    ordinal = excluded.ordinal`

const keepLater = replaceOffset + `
WHERE group_offsets.ordinal < excluded.ordinal`

// queueOffsets makes the writes' changes to offsets. It takes their commits, whose blocks have been read, and Postgres's clock in
// milliseconds.
func queueOffsets(ctx context.Context, tx *pg.Pipeline, writes []Write, commits blockCommits, now int64) error {
	removed := false
	for _, w := range writes {
		removed = queueRemovals(tx, w) || removed
	}
	if removed && len(commits) > 0 {
		// A block that was read may be gone now.
		commits.queueRead(tx)
		if err := tx.Send(ctx); err != nil {
			return err
		}
	}
	if err := commits.pack(ctx, tx); err != nil {
		return err
	}
	commits.queueWrite(tx, now)
	return nil
}

type blockID struct {
	group string
	first TopicPartition
}

func blockOf(group string, p TopicPartition) blockID {
	return blockID{group, TopicPartition{p.Topic, firstInBlock(p.Partition)}}
}

// A blockCommit is the offsets that a transaction commits for the partitions of one block.
type blockCommit struct {
	claimedBlock
	slot    ledger.Shard
	offsets []partitionOffset
	stored  *block // Nil if these partitions' offsets are kept as rows.
	damaged bool   // The block cannot be read, so the offsets become rows beside it.

	written *packedBlock // What the transaction makes of the block. Nil if it writes none.
}

type partitionOffset struct {
	partition int32
	*CommittedOffset
}

// longer returns by how many milliseconds the offset outlasts OffsetRetention.
func (o *CommittedOffset) longer() int64 { return max(o.Retention-OffsetRetention, 0).Milliseconds() }

func (c *blockCommit) fits() bool {
	return !slices.ContainsFunc(c.offsets, func(o partitionOffset) bool { return len(o.Metadata) > maxBlockMetadata })
}

type blockCommits []*blockCommit

func commitsOf(claims []Claim, writes []Write) (commits blockCommits) {
	epochs := epochsOf(claims)
	for _, w := range writes {
		slot, byFirst := SlotOf(w.ID), map[TopicPartition]*blockCommit{}
		var c *blockCommit
		for p, o := range w.Offsets {
			if o == nil {
				continue
			}
			if id := blockOf(w.ID, p); c == nil || c.first != id.first {
				if c = byFirst[id.first]; c == nil {
					c = &blockCommit{claimedBlock: claimedBlock{id, epochs[slot]}, slot: slot}
					c.offsets = make([]partitionOffset, 0, min(len(w.Offsets), blockSize))
					byFirst[id.first], commits = c, append(commits, c)
				}
			}
			c.offsets = append(c.offsets, partitionOffset{p.Partition, o})
		}
	}
	return commits
}

func (commits blockCommits) where(keep func(*blockCommit) bool) (kept blockCommits) {
	for _, c := range commits {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// keys returns the arguments of blockKeys.
func (commits blockCommits) keys() []any {
	n := len(commits)
	slots, groups, topics, firsts := make([]int16, n), make([][]byte, n), make([][16]byte, n), make([]int32, n)
	for i, c := range commits {
		slots[i], groups[i], topics[i], firsts[i] = int16(c.slot), []byte(c.group), c.first.Topic, c.first.Partition
	}
	return []any{slots, groups, topics, firsts}
}

// queueRead reads the blocks that exist. Queue it behind the groups' locks.
func (commits blockCommits) queueRead(tx *pg.Pipeline) {
	if len(commits) == 0 {
		return
	}
	for _, c := range commits {
		c.stored, c.damaged = nil, false
	}
	var i int
	var packed packedBlock
	pg.EachRow(tx.Queue(selectBlocks, commits.keys()...), append([]any{&i}, packed.columns()...), func() error {
		stored, err := packed.unpack()
		commits[i-1].stored, commits[i-1].damaged = stored, err != nil
		return nil
	})
}

// pack turns the rows of those blocks that are worth it into blocks, which queueWrite stores. It makes no round trip if there are
// none.
func (commits blockCommits) pack(ctx context.Context, tx *pg.Pipeline) error {
	wanted := commits.where(func(c *blockCommit) bool {
		return c.stored == nil && !c.damaged && len(c.offsets) >= packFrom && c.fits()
	})
	if len(wanted) == 0 {
		return nil
	}
	var packable blockCommits
	blocks := map[blockID]*block{}
	var i int
	pg.EachRow(tx.Queue(selectPackable, append(wanted.keys(), maxBlockMetadata)...), []any{&i}, func() error {
		c := wanted[i-1]
		c.stored = new(block)
		packable, blocks[c.blockID] = append(packable, c), c.stored
		return nil
	})
	if err := tx.Send(ctx); err != nil || len(packable) == 0 {
		return err
	}

	var group, metadata []byte
	var p TopicPartition
	var retainedFrom time.Time
	o := blockOffset{present: true}
	columns := []any{&group, &p.Topic, &p.Partition, &o.offset, &metadata, &retainedFrom, &o.ordinal}
	pg.EachRow(tx.Queue(takeRows, packable.keys()...), columns, func() error {
		o.metadata, o.retainedFrom = string(metadata), retainedFrom.UnixMilli()
		blocks[blockOf(string(group), p)][p.Partition%blockSize] = o
		return nil
	})
	return tx.Send(ctx)
}

// queueWrite stores each offset in its block, or else as a row.
func (commits blockCommits) queueWrite(tx *pg.Pipeline, now int64) {
	var toBlocks, toRows blockCommits
	for _, c := range commits {
		if c.stored != nil && c.fits() {
			toBlocks = append(toBlocks, c)
			continue
		}
		if c.stored != nil {
			tx.Queue(unpackBlocks, c.slot, []byte(c.group), [][16]byte{c.first.Topic}, []int32{c.first.Partition})
		}
		toRows = append(toRows, c)
	}
	if len(toBlocks) > 0 {
		tx.Queue(upsertBlocks, toBlocks.apply(tx, now)...)
	}
	toRows.queueRows(tx)
}

// apply puts the offsets into their blocks, and has the transaction remember them. It returns the blocks, as an array for each column.
func (commits blockCommits) apply(tx *pg.Pipeline, now int64) []any {
	n := len(commits)
	retainedFrom, offsets, metadata, ages := make([]time.Time, n), make([][]byte, n), make([][]byte, n), make([][]byte, n)
	for i, c := range commits {
		for _, o := range c.offsets {
			c.stored[o.partition%blockSize] = blockOffset{
				present: true, offset: o.Offset, metadata: o.Metadata, retainedFrom: now + o.longer(), ordinal: tx.Draft().Stamp,
			}
		}
		p := c.stored.pack()
		c.rememberBlock(tx, p)
		c.written = &p
		retainedFrom[i], offsets[i], metadata[i], ages[i] = p.retainedFrom, p.offsets, p.metadata, p.ages
	}
	return append(commits.keys(), retainedFrom, offsets, metadata, ages)
}

func (commits blockCommits) queueRows(tx *pg.Pipeline) {
	if len(commits) == 0 {
		return
	}
	var slots []int16
	var groups, metadata [][]byte
	var topics [][16]byte
	var partitions []int32
	var offsets, longer []int64
	for _, c := range commits {
		c.rememberOffsets(tx)
		id := []byte(c.group)
		for _, o := range c.offsets {
			slots, groups = append(slots, int16(c.slot)), append(groups, id)
			topics, partitions = append(topics, c.first.Topic), append(partitions, o.partition)
			offsets, metadata = append(offsets, int64(o.Offset)), append(metadata, []byte(o.Metadata))
			longer = append(longer, o.longer())
		}
	}
	tx.Queue(upsertOffsets, slots, groups, topics, partitions, offsets, metadata, longer)
}
