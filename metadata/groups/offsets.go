package groups

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// OffsetRetention is how long a committed offset is kept once its group no longer uses it.
const OffsetRetention = 7 * 24 * time.Hour

const upsertOffsets = `
INSERT INTO group_offsets (slot, group_id, topic_id, partition, next_offset, metadata, retained_from)
SELECT slot, group_id, topic_id, partition, next_offset, metadata, now() + longer * interval '1 millisecond'
FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::bigint[], $6::bytea[], $7::bigint[])
     AS o (slot, group_id, topic_id, partition, next_offset, metadata, longer)
ON CONFLICT (slot, group_id, topic_id, partition) DO UPDATE
SET next_offset = excluded.next_offset, metadata = excluded.metadata, retained_from = excluded.retained_from,
    ordinal = excluded.ordinal`

const deleteOffset = `
WITH pending AS (DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND partition = $4)
DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND partition = $4`

const deleteOldOffsets = `
DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND ($4 OR retained_from < now() - $5::interval)`

// Committed and pending offsets are read in one statement. Any gateway may commit a pending offset at any moment, and two statements
// could miss it in both tables.
const selectPendingOffsets = `
SELECT topic_id, partition, -1, ''::bytea, true FROM pending_offsets WHERE slot = $1 AND group_id = $2`

const selectAllOffsets = selectPendingOffsets + ` UNION ALL
SELECT topic_id, partition, next_offset, metadata, false FROM group_offsets WHERE slot = $1 AND group_id = $2`

const selectOffsets = selectPendingOffsets + ` UNION ALL
SELECT k.topic_id, k.partition, o.next_offset, o.metadata, false
FROM unnest($3::uuid[], $4::integer[]) AS k (topic_id, partition),
     LATERAL (SELECT next_offset, metadata FROM group_offsets
              WHERE slot = $1 AND group_id = $2 AND topic_id = k.topic_id AND partition = k.partition LIMIT 1) AS o`

const selectOffsetAges = `
SELECT group_id, topic_id, min(retained_from) < now() - $2::interval FROM group_offsets WHERE slot = $1
GROUP BY group_id, topic_id
UNION ALL SELECT group_id, topic_id, false FROM pending_offsets WHERE slot = $1 GROUP BY group_id, topic_id`

const selectSlotOffsets = `SELECT group_id, topic_id, partition, next_offset FROM group_offsets WHERE slot = ANY ($1)`

// A TopicPartition names a partition by its topic's id and its index. A topic that is deleted and created again has a new id, so it
// starts with no offsets.
type TopicPartition struct {
	Topic     [16]byte
	Partition int32
}

// A CommittedOffset is where a group will resume in a partition.
type CommittedOffset struct {
	Offset   ledger.Offset
	Metadata string
	// Retention is used instead of OffsetRetention if it is the longer of the two. Reads leave it zero.
	Retention time.Duration
}

// An OffsetExpiry deletes a group's offsets for one topic: all of them if All is set, or else those that are past their retention.
type OffsetExpiry struct {
	Topic [16]byte
	All   bool
}

// queueOffsets takes the epochs of the claims under which the slots are written.
func queueOffsets(tx *pg.Pipeline, writes []Write, epochs *[ledger.Shards]int64) {
	var slots []int16
	var groups, metadata [][]byte
	var topics [][16]byte
	var partitions []int32
	var offsets, longer []int64
	for _, w := range writes {
		slot, id := SlotOf(w.ID), []byte(w.ID)
		for _, e := range w.Expired {
			tx.Queue(deleteOldOffsets, slot, id, e.Topic, e.All, OffsetRetention)
			rememberApart(tx, replayDeleteOldOffsets, slot, id, e.Topic, e.All, OffsetRetention)
		}
		for p, o := range w.Offsets {
			if o == nil {
				tx.Queue(deleteOffset, slot, id, p.Topic, p.Partition)
				rememberApart(tx, replayDeleteOffset, slot, id, p.Topic, p.Partition)
				continue
			}
			slots, groups = append(slots, int16(slot)), append(groups, id)
			topics, partitions = append(topics, p.Topic), append(partitions, p.Partition)
			offsets, metadata = append(offsets, int64(o.Offset)), append(metadata, []byte(o.Metadata))
			longer = append(longer, max(o.Retention-OffsetRetention, 0).Milliseconds())
			tx.Draft().Latest(replayOffsets, offsetKey(w.ID, p),
				slot, id, p.Topic, p.Partition, o.Offset, metadata[len(metadata)-1], longer[len(longer)-1], epochs[slot])
		}
	}
	if len(slots) > 0 {
		tx.Queue(upsertOffsets, slots, groups, topics, partitions, offsets, metadata, longer)
	}
}

// Offsets is what a group has committed, and the partitions for which an open transaction holds an offset.
type Offsets struct {
	Committed map[TopicPartition]CommittedOffset
	Pending   map[TopicPartition]bool
}

// Offsets returns a group's offsets for the given partitions, or for all partitions if partitions is nil.
func (s *Store) Offsets(ctx context.Context, group string, partitions []TopicPartition) (Offsets, error) {
	sql, args := selectAllOffsets, []any{SlotOf(group), []byte(group)}
	if partitions != nil {
		topics, indexes := make([][16]byte, len(partitions)), make([]int32, len(partitions))
		for i, p := range partitions {
			topics[i], indexes[i] = p.Topic, p.Partition
		}
		sql, args = selectOffsets, append(args, topics, indexes)
	}
	offsets := Offsets{Committed: map[TopicPartition]CommittedOffset{}, Pending: map[TopicPartition]bool{}}
	var pending bool
	var p TopicPartition
	var offset int64
	var metadata []byte
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(sql, args...), []any{&p.Topic, &p.Partition, &offset, &metadata, &pending}, func() error {
		if pending {
			offsets.Pending[p] = true
		} else {
			offsets.Committed[p] = CommittedOffset{Offset: ledger.Offset(offset), Metadata: string(metadata)}
		}
		return nil
	})
	return offsets, db.Send(ctx)
}

// EachOffset visits every offset that the groups of some slots have committed. The group's id is valid only during the call.
func (s *Store) EachOffset(ctx context.Context, slots []ledger.Shard, visit func(group []byte, p TopicPartition, offset ledger.Offset)) error {
	var group []byte
	var p TopicPartition
	var offset ledger.Offset
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectSlotOffsets, slots), []any{&group, &p.Topic, &p.Partition, &offset}, func() error {
		visit(group, p, offset)
		return nil
	})
	return db.Send(ctx)
}

// An OffsetAge says that a group has offsets for a topic, and whether any is past its retention.
type OffsetAge struct {
	Topic [16]byte
	Old   bool
}

// OffsetAges returns the topics for which each of a slot's groups has offsets.
func (s *Store) OffsetAges(ctx context.Context, slot ledger.Shard) (map[string][]OffsetAge, error) {
	ages := map[string][]OffsetAge{}
	var group []byte
	var age OffsetAge
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectOffsetAges, slot, OffsetRetention), []any{&group, &age.Topic, &age.Old}, func() error {
		ages[string(group)] = append(ages[string(group)], age)
		return nil
	})
	return ages, db.Send(ctx)
}
