// Package groups stores consumer groups: their state, offsets and configs, and which gateway may coordinate them.
//
// Its API may change.
package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/recent"
	"github.com/silt/silt/metadata/shares"
)

// A Store reads and writes groups, their offsets and configs, and the claims on their slots.
type Store struct {
	pool     *pg.Pool
	warnings rate.Sometimes
	blocks   recent.Map[claimedBlock, *packedBlock] // As this process's own writes last left them.
	upgraded atomic.Bool                            // The version gate has been seen open.
}

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store {
	return &Store{pool: pool, warnings: rate.Sometimes{Interval: time.Minute}}
}

func (s *Store) warnOfDamage(group string) {
	s.warnings.Do(func() { s.pool.Log.Warn("a group has a damaged block of offsets; run silt check", "group", group) })
}

const selectGroups = `SELECT group_id, generation, packed FROM groups WHERE slot = $1`

const selectMembers = `SELECT group_id, member_id, packed FROM group_members WHERE slot = $1`

const lockClaims = `
SELECT slot FROM coordinators WHERE (slot, epoch) IN (SELECT * FROM unnest($1::smallint[], $2::bigint[]))
ORDER BY slot FOR KEY SHARE`

// A group's row serves as the lock on its offsets. They need one because both the group's coordinator and the end of a transaction
// write them.
const lockGroups = `
SELECT k.group_id, g.* FROM (SELECT * FROM unnest($1::smallint[], $2::bytea[]) AS k (slot, group_id) ORDER BY group_id) AS k,
     LATERAL (SELECT stamp, generation FROM groups WHERE slot = k.slot AND group_id = k.group_id FOR NO KEY UPDATE) AS g`

const deleteGroup = `
WITH members AS (DELETE FROM group_members WHERE slot = $1 AND group_id = $2),
     offsets AS (DELETE FROM group_offsets WHERE slot = $1 AND group_id = $2),
     blocks AS (DELETE FROM offset_blocks WHERE slot = $1 AND group_id = $2),
     pending AS (DELETE FROM pending_offsets WHERE slot = $1 AND group_id = $2)
DELETE FROM groups WHERE slot = $1 AND group_id = $2`

const upsertGroup = `
INSERT INTO groups (slot, group_id, generation, packed, stamp) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (slot, group_id) DO UPDATE SET generation = excluded.generation, packed = excluded.packed, stamp = excluded.stamp`

const upsertMembers = `
INSERT INTO group_members (slot, group_id, member_id, packed) SELECT $1, $2, * FROM unnest($3::bytea[], $4::bytea[])
ON CONFLICT (slot, group_id, sha256(member_id)) DO UPDATE SET packed = excluded.packed`

const deleteMember = `DELETE FROM group_members WHERE slot = $1 AND group_id = $2 AND sha256(member_id) = sha256($3)`

// A StoredGroup is a group's state machine as it was last written.
type StoredGroup struct {
	Generation int32
	Header     []byte
	Members    map[string][]byte
}

// InSlots reads the groups of some slots, by id, as their coordinators last stored them.
func (s *Store) InSlots(ctx context.Context, slots ...ledger.Shard) (map[string]StoredGroup, error) {
	groups := map[string]StoredGroup{}
	err := s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		for _, slot := range slots {
			collectGroups(tx, groups, selectGroups, selectMembers, slot)
		}
		return nil
	})
	return groups, err
}

func collectGroups(db *pg.Pipeline, groups map[string]StoredGroup, groupsSQL, membersSQL string, args ...any) {
	var id, member, packed []byte
	var generation int32
	pg.EachRow(db.Queue(groupsSQL, args...), []any{&id, &generation, &packed}, func() error {
		groups[string(id)] = StoredGroup{Generation: generation, Header: packed, Members: map[string][]byte{}}
		return nil
	})
	pg.EachRow(db.Queue(membersSQL, args...), []any{&id, &member, &packed}, func() error {
		if g, ok := groups[string(id)]; ok {
			g.Members[string(member)] = packed
		}
		return nil
	})
}

// A Write is what has happened to one group since it was last written. Its parts apply in the order of its fields.
type Write struct {
	ID string
	// Generation is the generation that the coordinator last stored, or nil if it has not stored the group yet.
	Generation *int32

	Deleted bool
	// State has only the members that changed, with nil for one that left. It is nil if nothing changed.
	State   *StoredGroup
	Expired []OffsetExpiry
	Offsets map[TopicPartition]*CommittedOffset // A nil value deletes that partition's offset.
	Shares  shares.Changes
}

// Write stores changes to the groups of claimed slots, in one transaction. It returns the slots for which it wrote nothing. A slot
// is refused if it has been taken over, or if one of its groups has another generation than the Write expects.
//
// A call that fails with ErrUnavailable can be repeated, even if the error is also ErrUnknown.
func (s *Store) Write(ctx context.Context, claims []Claim, writes []Write) (fenced []ledger.Shard, err error) {
	var commits blockCommits
	var presumed bool
	err = s.pool.GroupWrites.TransactPresuming(ctx, func(tx *pg.Pipeline) (err error) {
		commits, presumed = commitsOf(claims, writes), tx.Presuming()
		if presumed {
			return s.presumeCommits(tx, claims, writes, commits)
		}
		fenced, err = s.readAndWrite(ctx, tx, claims, writes, commits)
		return err
	})
	if err == nil {
		s.publish(commits)
	} else if presumed && errors.Is(err, pg.ErrUnknown) {
		// A repeat changes the same rows, so this transaction cannot commit after it.
		err = fmt.Errorf("%w: %w", pg.ErrUnavailable, err)
	}
	return fenced, err
}

// readAndWrite is the ordinary form of a write, which takes its locks and reads its blocks in a round trip of their own.
func (s *Store) readAndWrite(
	ctx context.Context, tx *pg.Pipeline, claims []Claim, writes []Write, commits blockCommits,
) (fenced []ledger.Shard, _ error) {
	var now int64
	allowed, stamps := queueGroupChecks(tx, claims, writes, &now)
	commits.queueRead(tx)
	if err := tx.Send(ctx); err != nil {
		return nil, err
	}
	for _, c := range commits {
		if c.damaged {
			s.warnOfDamage(c.group)
		}
	}
	for _, c := range claims {
		if !allowed[c.Slot] {
			fenced = append(fenced, c.Slot)
		}
	}
	writes = slices.DeleteFunc(slices.Clone(writes), func(w Write) bool { return !allowed[SlotOf(w.ID)] })
	for _, w := range writes {
		queueGroupState(tx, w, stamps)
	}
	shares.Queue(tx, shareWrites(claims, writes))
	return fenced, queueOffsets(ctx, tx, writes, commits.where(func(c *blockCommit) bool { return allowed[c.slot] }), now)
}

func shareWrites(claims []Claim, writes []Write) []shares.Write {
	epochs := epochsOf(claims)
	all := make([]shares.Write, len(writes))
	for i, w := range writes {
		slot := SlotOf(w.ID)
		all[i] = shares.Write{Group: w.ID, Slot: slot, Epoch: epochs[slot], GroupDeleted: w.Deleted, Changes: w.Shares}
	}
	return all
}

// queueGroupChecks locks the claims and the groups, and checks their epochs and generations. When tx is sent, the maps that it
// returns are filled with the slots that may be written, and with the groups' stamps, and now with Postgres's clock.
func queueGroupChecks(tx *pg.Pipeline, claims []Claim, writes []Write, now *int64) (allowed map[ledger.Shard]bool, stamps map[string]int64) {
	allowed = map[ledger.Shard]bool{}
	var slot ledger.Shard
	claimed, epochs := claimColumns(claims)
	pg.EachRow(tx.Queue(lockClaims, claimed, epochs), []any{&slot}, func() error {
		allowed[slot] = true
		return nil
	})
	ids := make([]string, len(writes))
	for i, w := range writes {
		ids[i] = w.ID
	}
	stamps = queueGroupLocks(tx, ids, func(generations map[string]int32) {
		for _, w := range writes {
			if stored, exists := generations[w.ID]; exists != (w.Generation != nil) || exists && stored != *w.Generation {
				delete(allowed, SlotOf(w.ID))
			}
		}
	})
	tx.QueueClockAndStamp(now)
	return allowed, stamps
}

// queueGroupLocks locks the groups. When tx is sent, the map that it returns is filled with the stamps of those that exist, and
// locked is called with their generations.
func queueGroupLocks(tx *pg.Pipeline, ids []string, locked func(generations map[string]int32)) map[string]int64 {
	stamps, generations := make(map[string]int64, len(ids)), make(map[string]int32, len(ids))
	tx.Queue(lockGroups, slotsOf(ids), pg.ByteStrings(ids)).Query(func(rows pgx.Rows) error {
		var id []byte
		var stamp int64
		var generation int32
		_, err := pgx.ForEachRow(rows, []any{&id, &stamp, &generation}, func() error {
			stamps[string(id)], generations[string(id)] = stamp, generation
			return nil
		})
		locked(generations)
		return err
	})
	return stamps
}

func slotsOf(ids []string) []ledger.Shard {
	slots := make([]ledger.Shard, len(ids))
	for i, id := range ids {
		slots[i] = SlotOf(id)
	}
	return slots
}

// queueGroupState remembers each group apart from the others, so that a group whose history has a hole holds up no other.
func queueGroupState(tx *pg.Pipeline, w Write, stamps map[string]int64) {
	if !w.Deleted && w.State == nil {
		return
	}
	slot, id, draft, chain := SlotOf(w.ID), []byte(w.ID), tx.Draft(), groupChain(w.ID)
	draft.Apart(func() {
		draft.Found(chain, stamps[w.ID])
		if w.Deleted {
			tx.Queue(deleteGroup, slot, id)
			draft.Add(replayDeleteGroup, slot, id)
			draft.Add(replayDeleteAllOffsets, slot, id, draft.Stamp)
		}
		if w.State == nil {
			draft.Remove(chain.Name)
			return
		}
		tx.Remembering(func() { queueGroupRows(tx, w, draft.Restamp(chain.Name)) })
	})
	if w.Deleted {
		// A database that has the deletion skips the record above, but is given the group's older offsets again.
		rememberApart(tx, replayDeleteAllOffsets, slot, id)
	}
}

func queueGroupRows(tx *pg.Pipeline, w Write, stamp int64) {
	slot, id := SlotOf(w.ID), []byte(w.ID)
	tx.Queue(upsertGroup, slot, id, w.State.Generation, w.State.Header, stamp)
	var members, packed [][]byte
	for member, state := range w.State.Members {
		if state == nil {
			tx.Queue(deleteMember, slot, id, []byte(member))
		} else {
			members, packed = append(members, []byte(member)), append(packed, state)
		}
	}
	if len(members) > 0 {
		tx.Queue(upsertMembers, slot, id, members, packed)
	}
}
