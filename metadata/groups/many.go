package groups

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/shares"
)

const ofChosenGroups = ` WHERE (slot, group_id) IN (SELECT * FROM unnest($1::smallint[], $2::bytea[]))`

const selectChosenGroups = `SELECT group_id, generation, packed FROM groups` + ofChosenGroups

const selectChosenMembers = `SELECT group_id, member_id, packed FROM group_members` + ofChosenGroups

const selectChosenOffsets = `
SELECT group_id, topic_id, partition, false, next_offset, ''::bytea, NULL::bytea, NULL::bytea FROM group_offsets` + ofChosenGroups + `
UNION ALL SELECT group_id, topic_id, first_partition, ` + asBlock + ` FROM offset_blocks` + ofChosenGroups

// A Whole is all that is stored of a group's members and its progress.
type Whole struct {
	StoredGroup
	Offsets []PartitionOffset
	Damaged bool // Some offsets are missing, because their block is damaged.
	Shares  []shares.Row
}

// A PartitionOffset is a group's committed offset in one partition.
type PartitionOffset struct {
	TopicPartition
	Offset ledger.Offset
}

// Wholes reads those of the groups that exist, by id. Its number of round trips does not depend on theirs.
func (s *Store) Wholes(ctx context.Context, ids []string) (map[string]*Whole, error) {
	stored, wholes := map[string]StoredGroup{}, make(map[string]*Whole, len(ids))
	for _, id := range ids {
		wholes[id] = &Whole{}
	}
	slots, names := slotsOf(ids), pg.ByteStrings(ids)
	err := s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		collectGroups(tx, stored, selectChosenGroups, selectChosenMembers, slots, names)
		var id []byte
		var row storedOffsets
		pg.EachRow(tx.Queue(selectChosenOffsets, slots, names), append([]any{&id}, row.columns()...), func() error {
			w := wholes[string(id)]
			if row.each(func(p TopicPartition, o CommittedOffset) { w.Offsets = append(w.Offsets, PartitionOffset{p, o.Offset}) }) != nil {
				w.Damaged = true
				s.warnOfDamage(string(id))
			}
			return nil
		})
		shares.QueueOfGroups(tx, slots, ids, func(row shares.Row) { wholes[row.Group].Shares = append(wholes[row.Group].Shares, row) })
		return nil
	})
	for id, w := range wholes {
		var exists bool
		if w.StoredGroup, exists = stored[id]; !exists {
			delete(wholes, id)
		}
	}
	return wholes, err
}
