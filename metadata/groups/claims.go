package groups

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// extendClaims checks only each claim's epoch, and not whether it has run out, so a claim that nobody took over can be renewed late.
// A negative term gives the claims up. That also raises their epochs, so that a renewal that is still on its way cannot bring them
// back.
const extendClaims = `
UPDATE coordinators SET expires_at = now() + $3::interval, epoch = epoch + ($3 < '0')::integer
WHERE slot = ANY (ARRAY(SELECT slot FROM coordinators WHERE (slot, epoch) IN (SELECT * FROM unnest($1::smallint[], $2::bigint[]))
                        ORDER BY slot FOR NO KEY UPDATE))
RETURNING slot, configs_version`

// takeOverSlots waits for the previous coordinator's write if one is in flight. It raises the epoch, which refuses any later write.
const takeOverSlots = `
UPDATE coordinators SET epoch = epoch + 1, expires_at = now() + $2::interval
WHERE slot = ANY (ARRAY(SELECT slot FROM coordinators WHERE slot = ANY ($1) AND expires_at <= now() ORDER BY slot FOR UPDATE))
RETURNING slot, epoch`

// A trigger keeps a slot that has blocks of offsets from a gateway that does not say this.
const readsBlocks = `SELECT set_config('silt.reads_blocks', 'on', true)`

// SlotOf returns the slot of a group or a transactional id. Slots are numbered and routed as shards are.
func SlotOf(id string) ledger.Shard {
	return ledger.Shard(crc32.ChecksumIEEE([]byte(id)) % ledger.Shards)
}

// A Claim is the right to coordinate a slot's groups. It lasts a LeaseTerm from when it was taken or renewed.
type Claim struct {
	Slot  ledger.Shard
	Epoch int64
}

func claimColumns(claims []Claim) (slots []int16, epochs []int64) {
	for _, c := range claims {
		slots, epochs = append(slots, int16(c.Slot)), append(epochs, c.Epoch)
	}
	return slots, epochs
}

func epochsOf(claims []Claim) (epochs [ledger.Shards]int64) {
	for _, c := range claims {
		epochs[c.Slot] = c.Epoch
	}
	return epochs
}

// TakeOver claims those of the slots whose last claim has run out or was given up.
func (s *Store) TakeOver(ctx context.Context, slots []ledger.Shard) ([]Claim, error) {
	var claims []Claim
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(readsBlocks)
		var c Claim
		pg.EachRow(tx.Queue(takeOverSlots, slots, pg.LeaseTerm), []any{&c.Slot, &c.Epoch}, func() error {
			claims = append(claims, c)
			tx.Draft().Add(replayTakeOver, c.Slot, c.Epoch)
			return nil
		})
		tx.QueueStamp()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return claims, nil
}

// RenewClaims extends claims by a LeaseTerm. It returns the version of the group configs in each slot that it renewed, and leaves
// out the slots that have been taken over.
func (s *Store) RenewClaims(ctx context.Context, claims []Claim) (configsVersions map[ledger.Shard]int64, err error) {
	return s.extendClaims(ctx, claims, pg.LeaseTerm)
}

// ReleaseClaims gives claims up, so that other gateways can take the slots over at once.
func (s *Store) ReleaseClaims(ctx context.Context, claims []Claim) error {
	_, err := s.extendClaims(ctx, claims, -pg.LeaseTerm)
	return err
}

func (s *Store) extendClaims(ctx context.Context, claims []Claim, term time.Duration) (map[ledger.Shard]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	versions := map[ledger.Shard]int64{}
	err := s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		var slot ledger.Shard
		var version int64
		slots, epochs := claimColumns(claims)
		pg.EachRow(tx.Queue(extendClaims, slots, epochs, term), []any{&slot, &version}, func() error {
			versions[slot] = version
			return nil
		})
		return nil
	})
	return versions, err
}
