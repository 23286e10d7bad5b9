package shares

import (
	"fmt"
	"math"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// A row's ordinal is the stamp of the transaction that wrote it. Stamps are drawn under the group's lock, so they order its writes.

const replaceShare = `
ON CONFLICT (slot, group_id, topic_id, partition) DO UPDATE SET packed = excluded.packed, ordinal = excluded.ordinal`

const upsertShares = `
INSERT INTO share_partitions (slot, group_id, topic_id, partition, packed, ordinal)
SELECT *, $6::bigint FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::bytea[])` + replaceShare

// updateShares fails unless every row exists and is older. So a write whose reply was lost cannot commit after its repeat.
const updateShares = `
WITH updated AS (
    UPDATE share_partitions AS s SET packed = k.packed, ordinal = $6
    FROM (SELECT unnest($1::smallint[]), unnest($2::bytea[]), unnest($3::uuid[]), unnest($4::integer[]), unnest($5::bytea[]))
         AS k (slot, group_id, topic_id, partition, packed)
    WHERE s.ctid = (SELECT ctid FROM share_partitions
                    WHERE slot = k.slot AND group_id = k.group_id AND topic_id = k.topic_id AND partition = k.partition AND ordinal < $6)
    RETURNING 1
)
SELECT presume(count(*) = cardinality($1::smallint[])) FROM updated`

// If a slot has a higher epoch than a row was written under, the database has all that the old coordinator wrote. The new one may
// have deleted the row since.
const replayShares = `
INSERT INTO share_partitions (slot, group_id, topic_id, partition, packed, ordinal)
SELECT slot, group_id, topic_id, partition, packed, stamp
FROM unnest($1::smallint[], $2::bytea[], $3::uuid[], $4::integer[], $5::bytea[], $6::bigint[], $7::bigint[])
     AS k (slot, group_id, topic_id, partition, packed, epoch, stamp)
WHERE k.epoch >= (SELECT epoch FROM coordinators WHERE slot = k.slot)` + replaceShare + `
WHERE share_partitions.ordinal < excluded.ordinal`

// A replay passes its stamp as the last argument of a deletion, to spare the rows that were written later.
const (
	deleteGroupShares = `DELETE FROM share_partitions WHERE slot = $1 AND group_id = $2 AND ordinal < $3`
	deleteTopicShares = `DELETE FROM share_partitions WHERE slot = $1 AND group_id = $2 AND topic_id = $3 AND ordinal < $4`
)

// Changes is what has happened to one group's rows since they were last written. Its parts apply in the order of its fields.
type Changes struct {
	DeletedTopics [][16]byte
	States        map[Key][]byte
	Adds          bool // Some of the states have no row yet.
}

// OnlyUpdates reports whether the changes neither add nor delete a row.
func (c Changes) OnlyUpdates() bool { return !c.Adds && len(c.DeletedTopics) == 0 }

// A Write is the changes of a group, and the claim under which they were made.
type Write struct {
	Group string
	Slot  ledger.Shard
	Epoch int64

	GroupDeleted bool // All of the group's rows are deleted first.
	Changes
}

// Queue adds writes to a transaction that has locked their groups and has its stamp. In a presumed transaction they must only update
// rows.
func Queue(tx *pg.Pipeline, writes []Write) {
	var slots []int16
	var groups, states [][]byte
	var topics [][16]byte
	var partitions []int32
	for _, w := range writes {
		id := []byte(w.Group)
		if w.GroupDeleted {
			queueDeletion(tx, deleteGroupShares, w.Slot, id)
		}
		for _, topic := range w.DeletedTopics {
			queueDeletion(tx, deleteTopicShares, w.Slot, id, topic)
		}
		for key, packed := range w.States {
			slots, groups, states = append(slots, int16(w.Slot)), append(groups, id), append(states, packed)
			topics, partitions = append(topics, key.Topic), append(partitions, key.Partition)
			tx.Draft().Latest(replayShares, fmt.Sprintf("%x %d %s", key.Topic, key.Partition, id), w.Slot, id, key.Topic, key.Partition, packed, w.Epoch)
		}
	}
	if len(slots) == 0 {
		return
	}
	sql := upsertShares
	if tx.Presuming() {
		sql = updateShares
	}
	tx.Queue(sql, slots, groups, topics, partitions, states, tx.Draft().Stamp)
}

func queueDeletion(tx *pg.Pipeline, sql string, args ...any) {
	d := tx.Draft()
	d.Apart(func() { d.Add(sql, append(args, d.Stamp)...) })
	tx.Queue(sql, append(args, int64(math.MaxInt64))...)
}
