// Package shares stores the progress of share groups, as one row for each group and partition. The rows are written in the
// transactions of package groups, under the lock on their group and the claim on its slot.
//
// Its API may change.
package shares

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectSlotShares = `SELECT group_id, topic_id, partition, packed FROM share_partitions WHERE slot = $1`

const selectChosenShares = `
SELECT group_id, topic_id, partition, packed FROM share_partitions
WHERE (slot, group_id) IN (SELECT * FROM unnest($1::smallint[], $2::bytea[]))`

// A Store reads the progress of share groups.
type Store struct{ pool *pg.Pool }

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

// A Key names a partition by its topic's id and its index.
type Key struct {
	Topic     [16]byte
	Partition int32
}

// A Row is a group's progress in one partition.
type Row struct {
	Group string
	Key
	sharestate.State
	Err error // Why the state cannot be read, if it cannot.
}

// InSlot reads the rows of all of a slot's groups.
func (s *Store) InSlot(ctx context.Context, slot ledger.Shard) ([]Row, error) {
	var rows []Row
	db := s.pool.Work.Pipeline()
	queueRead(db, func(row Row) { rows = append(rows, row) }, selectSlotShares, slot)
	err := db.Send(ctx)
	return rows, err
}

// QueueOfGroups queues a read of the rows of some groups, each of which is in the slot with the same index.
func QueueOfGroups(db *pg.Pipeline, slots []ledger.Shard, groups []string, visit func(Row)) {
	queueRead(db, visit, selectChosenShares, slots, pg.ByteStrings(groups))
}

func queueRead(db *pg.Pipeline, visit func(Row), sql string, args ...any) {
	var row Row
	var group, packed []byte
	pg.EachRow(db.Queue(sql, args...), []any{&group, &row.Topic, &row.Partition, &packed}, func() error {
		row.Group = string(group)
		if row.State, row.Err = sharestate.Unpack(packed); row.Err != nil {
			row.Err = fmt.Errorf("topic id %s partition %d: %w", uuid.UUID(row.Topic), row.Partition, row.Err)
		}
		visit(row)
		return nil
	})
}

// Audit reports each row that cannot be read.
func (s *Store) Audit(ctx context.Context, found func(group string, fault error)) error {
	for slot := range ledger.Shard(ledger.Shards) {
		rows, err := s.InSlot(ctx, slot)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if row.Err != nil {
				found(row.Group, row.Err)
			}
		}
	}
	return nil
}
