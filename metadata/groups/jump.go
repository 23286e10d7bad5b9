package groups

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// generationLeap is how far a jump moves a group's generation. A generation has only 31 bits, so it leaps less far than an offset.
// Its members' ids are random, which fences them even if the group has got further than that.
const generationLeap = 100_000

const skipEpochs = `UPDATE coordinators SET epoch = epoch + $2, expires_at = '-infinity' WHERE slot = $1`

// The header in the packed column keeps the old generation. The difference tells the next coordinator that the group has jumped.
const skipGenerations = `UPDATE groups SET generation = generation % 2000000000 + $2 WHERE slot = $1`

const deleteSlotMembers = `DELETE FROM group_members WHERE slot = $1`

// Jump ends a slot's claim and removes the members of its groups, so that they join again. It moves the slot's epoch and the groups'
// generations past any that were given out in commits that Postgres has lost. Offsets stay.
func (s *Store) Jump(ctx context.Context, slot ledger.Shard) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(skipEpochs, slot, int64(ledger.Leap))
		tx.Queue(skipGenerations, slot, generationLeap)
		tx.Queue(deleteSlotMembers, slot)
		return nil
	})
}
