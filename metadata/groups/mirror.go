package groups

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// MaxPerSlot is how many groups a slot can have. Its coordinator holds them all in memory.
const MaxPerSlot = 1 << 14

const selectMissingGroups = `
SELECT group_id FROM unnest($1::smallint[], $2::bytea[]) AS k (slot, group_id)
WHERE NOT EXISTS (SELECT FROM groups WHERE slot = k.slot AND group_id = k.group_id OFFSET 0)`

const insertEmptyGroups = `
INSERT INTO groups (slot, group_id, generation, packed)
SELECT $1, unnest($2::bytea[]), 0, $3 LIMIT greatest($4 - (SELECT count(*) FROM groups WHERE slot = $1), 0)
ON CONFLICT DO NOTHING`

const selectGroupsInUse = `
SELECT group_id FROM unnest($1::smallint[], $2::bytea[]) AS k (slot, group_id)
WHERE EXISTS (SELECT FROM group_members WHERE slot = k.slot AND group_id = k.group_id OFFSET 0)
   OR EXISTS (SELECT FROM pending_offsets WHERE slot = k.slot AND group_id = k.group_id OFFSET 0)
   OR EXISTS (SELECT FROM share_partitions WHERE slot = k.slot AND group_id = k.group_id OFFSET 0)`

const selectLastCopies = `
SELECT k.group_id, k.topic_id, c.partition, c.next_offset FROM unnest($1::bytea[], $2::uuid[]) AS k (group_id, topic_id),
     LATERAL (SELECT partition, next_offset FROM mirror_offsets WHERE topic_id = k.topic_id AND group_id = k.group_id OFFSET 0) AS c`

const upsertLastCopies = `
INSERT INTO mirror_offsets (topic_id, group_id, partition, next_offset)
SELECT topic_id, $1, partition, next_offset FROM unnest($2::uuid[], $3::integer[], $4::bigint[]) AS k (topic_id, partition, next_offset)
ON CONFLICT (topic_id, group_id, partition) DO UPDATE SET next_offset = excluded.next_offset`

// An offset that the source still has must not expire here, or it could be missing at the moment of a promotion.
const retainCopies = `
UPDATE group_offsets SET retained_from = now()
WHERE slot = $1 AND group_id = $2 AND topic_id = ANY ($3) AND retained_from < now() - interval '1 day'`

// A cluster without mirrors stops at the EXISTS. EXCEPT reads each table once, whatever the planner believes of their sizes.
const deleteOrphanedCopies = `
DELETE FROM mirror_offsets WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM mirror_offsets
    WHERE EXISTS (SELECT FROM mirror_offsets)
      AND group_id = ANY (ARRAY(SELECT group_id FROM mirror_offsets EXCEPT SELECT group_id FROM groups LIMIT 1000))
    LIMIT 100000 FOR UPDATE SKIP LOCKED))`

// ExpireCopies forgets what was last copied for groups that no longer exist. A standby would otherwise keep that for good.
func (s *Store) ExpireCopies(ctx context.Context) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteOrphanedCopies)
		return nil
	})
}

// EmptyHeader is the stored state of a classic group that has never had a member, and has been empty since a time in milliseconds.
func EmptyHeader(since int64) []byte {
	const version, classic, laterFields = 1, 1, 6
	header := binary.AppendVarint(binary.AppendVarint([]byte{version}, classic), 0)
	return append(binary.AppendVarint(header, since), make([]byte, laterFields)...)
}

// CreateEmpty creates those of the groups that do not exist, as far as their slots have room. It raises the version of each such slot's
// configs, which makes its coordinator look for them.
func (s *Store) CreateEmpty(ctx context.Context, ids []string) error {
	var now int64
	var id []byte
	missing := map[ledger.Shard][]string{}
	db := s.pool.Work.Pipeline()
	pg.QueueClock(db, &now)
	pg.EachRow(db.Queue(selectMissingGroups, slotsOf(ids), pg.ByteStrings(ids)), []any{&id}, func() error {
		slot := SlotOf(string(id))
		missing[slot] = append(missing[slot], string(id))
		return nil
	})
	err := db.Send(ctx)
	for slot, some := range missing {
		if err != nil {
			break
		}
		err = s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
			if err := raiseConfigs(ctx, tx, slot); err != nil {
				return err
			}
			tx.Remembering(func() { tx.Queue(insertEmptyGroups, slot, pg.ByteStrings(some), EmptyHeader(now), MaxPerSlot) })
			return nil
		})
	}
	return err
}

// Copies are the offsets that groups have in another cluster, by the groups' ids.
type Copies map[string]map[TopicPartition]CommittedOffset

// A standing is what a group has here in a partition: its offset, and the one that was last copied. Either may be NoOffset.
type standing struct{ offset, lastCopy ledger.Offset }

// takes reports whether the source's offset replaces the group's. One that a client has committed here is replaced only if the group
// has since moved in the source too, and is further there. Otherwise a group that has come over would be set back whenever it had no member.
func (s standing) takes(source ledger.Offset) bool {
	switch s.offset {
	case ledger.NoOffset:
		return true
	case s.lastCopy:
		return source != s.offset
	}
	return source != s.lastCopy && source > s.offset
}

// CopyIn writes offsets of groups that exist, in the caller's transaction. It writes only to topics that wanted accepts, and calls that
// after tx has been sent. It returns the groups that it has left alone, because they do not exist or are in use here.
//
// The offsets are not remembered for healing, since the mirror copies them again.
func CopyIn(ctx context.Context, tx *pg.Pipeline, copies Copies, wanted func(topic [16]byte) bool) (left []string, _ error) {
	ids := slices.Sorted(maps.Keys(copies))
	unused := queueGroupLocks(tx, ids, func(map[string]int32) {})
	var id []byte
	pg.EachRow(tx.Queue(selectGroupsInUse, slotsOf(ids), pg.ByteStrings(ids)), []any{&id}, func() error {
		delete(unused, string(id))
		return nil
	})
	standings := queueStandings(tx, copies, ids, func(damaged string) { delete(unused, damaged) })
	if err := tx.Send(ctx); err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, ok := unused[id]; !ok {
			left = append(left, id)
			continue
		}
		taken := maps.Clone(copies[id])
		maps.DeleteFunc(taken, func(p TopicPartition, o CommittedOffset) bool {
			return !wanted(p.Topic) || !standings[id][p].takes(o.Offset)
		})
		queueCopies(tx, id, taken)
		tx.Queue(retainCopies, SlotOf(id), []byte(id), topicsOf(copies[id]))
	}
	return left, nil
}

func topicsOf(offsets map[TopicPartition]CommittedOffset) [][16]byte {
	topics := map[[16]byte]bool{}
	for p := range offsets {
		topics[p.Topic] = true
	}
	return slices.Collect(maps.Keys(topics))
}

// queueStandings queues a read of the groups' standings in the partitions of their copies. It calls damaged for a group that has a
// damaged block of offsets.
func queueStandings(tx *pg.Pipeline, copies Copies, ids []string, damaged func(string)) map[string]map[TopicPartition]*standing {
	standings := map[string]map[TopicPartition]*standing{}
	var owners [][]byte
	var topics [][16]byte
	for id, offsets := range copies {
		standings[id] = map[TopicPartition]*standing{}
		for p := range offsets {
			standings[id][p] = &standing{ledger.NoOffset, ledger.NoOffset}
		}
		for _, topic := range topicsOf(offsets) {
			owners, topics = append(owners, []byte(id)), append(topics, topic)
		}
	}
	var id []byte
	var row storedOffsets
	pg.EachRow(tx.Queue(selectChosenOffsets, slotsOf(ids), pg.ByteStrings(ids)), append([]any{&id}, row.columns()...), func() error {
		err := row.each(func(p TopicPartition, o CommittedOffset) {
			if s := standings[string(id)][p]; s != nil {
				s.offset = o.Offset
			}
		})
		if errors.Is(err, ErrDamagedBlock) {
			damaged(string(id))
			return nil
		}
		return err
	})
	pg.EachRow(tx.Queue(selectLastCopies, owners, topics), []any{&id, &row.Topic, &row.Partition, &row.offset}, func() error {
		if s := standings[string(id)][row.TopicPartition]; s != nil {
			s.lastCopy = row.offset
		}
		return nil
	})
	return standings
}

func queueCopies(tx *pg.Pipeline, group string, offsets map[TopicPartition]CommittedOffset) {
	n := len(offsets)
	if n == 0 {
		return
	}
	var topics [][16]byte
	var partitions []int32
	var next []int64
	var metadata [][]byte
	for p, o := range offsets {
		topics, partitions = append(topics, p.Topic), append(partitions, p.Partition)
		next, metadata = append(next, int64(o.Offset)), append(metadata, []byte(o.Metadata))
	}
	queueUnpack(tx, group, slices.Collect(maps.Keys(offsets)))
	owners := slices.Repeat([]string{group}, n)
	tx.Queue(upsertOffsets, slotsOf(owners), pg.ByteStrings(owners), topics, partitions, next, metadata, make([]int64, n))
	tx.Queue(upsertLastCopies, []byte(group), topics, partitions, next)
}
