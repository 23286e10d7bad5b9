package groups

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// OffsetRetention is how long a committed offset is kept once its group no longer uses it.
const OffsetRetention = 7 * 24 * time.Hour

// Pending offsets, rows and blocks are read in one statement. Any gateway may move an offset from one of these tables to another at
// any moment, and two statements could miss it in both. Each of the statement's rows fills a storedOffsets.
const (
	asPending = `true, -1::bigint, ''::bytea, NULL::bytea, NULL::bytea`
	asRow     = `false, next_offset, metadata, NULL::bytea, NULL::bytea`
	asBlock   = `false, -1::bigint, metadata, offsets, ages`
)

const selectPendingOffsets = `
SELECT topic_id, partition, ` + asPending + ` FROM pending_offsets WHERE slot = $1 AND group_id = $2`

const selectAllOffsets = selectPendingOffsets + ` UNION ALL
SELECT topic_id, partition, ` + asRow + ` FROM group_offsets WHERE slot = $1 AND group_id = $2 UNION ALL
SELECT topic_id, first_partition, ` + asBlock + ` FROM offset_blocks WHERE slot = $1 AND group_id = $2`

const selectOffsets = selectPendingOffsets + ` UNION ALL
SELECT k.*, o.* FROM unnest($3::uuid[], $4::integer[]) AS k (topic_id, partition),
     LATERAL (SELECT ` + asRow + ` FROM group_offsets
              WHERE slot = $1 AND group_id = $2 AND topic_id = k.topic_id AND partition = k.partition LIMIT 1) AS o UNION ALL
SELECT k.*, b.* FROM unnest($5::uuid[], $6::integer[]) AS k (topic_id, first),
     LATERAL (SELECT ` + asBlock + ` FROM offset_blocks
              WHERE slot = $1 AND group_id = $2 AND topic_id = k.topic_id AND first_partition = k.first LIMIT 1) AS b`

const selectSlotOffsets = `
SELECT group_id, topic_id, partition, false, next_offset, ''::bytea, NULL::bytea, NULL::bytea FROM group_offsets WHERE slot = ANY ($1)
UNION ALL SELECT group_id, topic_id, first_partition, ` + asBlock + ` FROM offset_blocks WHERE slot = ANY ($1)`

const selectOffsetAges = `
SELECT group_id, topic_id, min(retained_from) < now() - $2::interval
FROM (SELECT group_id, topic_id, retained_from FROM group_offsets WHERE slot = $1
      UNION ALL SELECT group_id, topic_id, retained_from FROM offset_blocks WHERE slot = $1) AS o
GROUP BY group_id, topic_id
UNION ALL SELECT group_id, topic_id, false FROM pending_offsets WHERE slot = $1 GROUP BY group_id, topic_id`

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

// A storedOffsets is a pending offset, a committed one, or a block.
type storedOffsets struct {
	TopicPartition
	pending bool
	offset  ledger.Offset
	packed  packedBlock // Only a block has offsets here. The others have their metadata.
}

func (s *storedOffsets) columns() []any {
	return []any{&s.Topic, &s.Partition, &s.pending, &s.offset, &s.packed.metadata, &s.packed.offsets, &s.packed.ages}
}

func (s *storedOffsets) each(visit func(TopicPartition, CommittedOffset)) error {
	if s.packed.offsets != nil {
		return s.packed.each(s.TopicPartition, visit)
	}
	visit(s.TopicPartition, CommittedOffset{Offset: s.offset, Metadata: string(s.packed.metadata)})
	return nil
}

// Offsets is what a group has committed, and the partitions for which an open transaction holds an offset.
type Offsets struct {
	Committed map[TopicPartition]CommittedOffset
	Pending   map[TopicPartition]bool
}

// Offsets returns a group's offsets for the given partitions, or for all partitions if partitions is nil. It may return those of
// other partitions too.
func (s *Store) Offsets(ctx context.Context, group string, partitions []TopicPartition) (Offsets, error) {
	sql, args := selectAllOffsets, []any{SlotOf(group), []byte(group)}
	if partitions != nil {
		topics, indexes := make([][16]byte, len(partitions)), make([]int32, len(partitions))
		for i, p := range partitions {
			topics[i], indexes[i] = p.Topic, p.Partition
		}
		blockTopics, firsts := blockColumns(partitions)
		sql, args = selectOffsets, append(args, topics, indexes, blockTopics, firsts)
	}
	offsets := Offsets{Committed: map[TopicPartition]CommittedOffset{}, Pending: map[TopicPartition]bool{}}
	var stored storedOffsets
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(sql, args...), stored.columns(), func() error {
		if stored.pending {
			offsets.Pending[stored.TopicPartition] = true
			return nil
		}
		return stored.each(func(p TopicPartition, o CommittedOffset) { offsets.Committed[p] = o })
	})
	err := db.Send(ctx)
	if errors.Is(err, ErrDamagedBlock) {
		s.warnOfDamage(group)
	}
	return offsets, err
}

// EachOffset visits every offset that the groups of some slots have committed, but for those in damaged blocks. The group's id is
// valid only during the call.
func (s *Store) EachOffset(ctx context.Context, slots []ledger.Shard, visit func(group []byte, p TopicPartition, offset ledger.Offset)) error {
	var group []byte
	var stored storedOffsets
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectSlotOffsets, slots), append([]any{&group}, stored.columns()...), func() error {
		if stored.each(func(p TopicPartition, o CommittedOffset) { visit(group, p, o.Offset) }) != nil {
			s.warnOfDamage(string(group))
		}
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
