package groups

import (
	"slices"
	"time"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/shares"
)

// These statements unnest each array in a select list. In a FROM clause, Postgres would first copy each into a table.

const presumeClaims = `
SELECT presume(count(*) = cardinality($1::smallint[]))
FROM (SELECT unnest($1::smallint[]) AS slot, unnest($2::bigint[]) AS epoch ORDER BY slot) AS k,
     LATERAL (SELECT FROM coordinators WHERE slot = k.slot AND epoch = k.epoch FOR KEY SHARE) AS locked`

const presumeGroups = `
SELECT presume(count(*) = cardinality($1::smallint[]))
FROM (SELECT unnest($1::smallint[]) AS slot, unnest($2::bytea[]) AS group_id, unnest($3::integer[]) AS generation ORDER BY group_id) AS k,
     LATERAL (SELECT FROM groups WHERE slot = k.slot AND group_id = k.group_id AND generation = k.generation FOR NO KEY UPDATE) AS locked`

// replaceBlocks fails unless every block is as it was. Each commit changes a block's ages, so it never succeeds twice.
const replaceBlocks = `
WITH replaced AS (
    UPDATE offset_blocks AS b SET retained_from = k.retained_from, offsets = k.offsets, metadata = k.metadata, ages = k.ages
    FROM (SELECT unnest($1::smallint[]), unnest($2::bytea[]), unnest($3::uuid[]), unnest($4::integer[]), unnest($5::timestamptz[]),
                 unnest($6::bytea[]), unnest($7::bytea[]), unnest($8::bytea[]), unnest($9::timestamptz[]), unnest($10::bytea[]))
         AS k (slot, group_id, topic_id, first, retained_from, offsets, metadata, ages, was_retained_from, was)
    WHERE b.ctid = (SELECT ctid FROM offset_blocks
                    WHERE slot = k.slot AND group_id = k.group_id AND topic_id = k.topic_id AND first_partition = k.first
                      AND retained_from = k.was_retained_from AND offsets || metadata || ages = k.was)
    RETURNING 1
)
SELECT presume(count(*) = cardinality($1::smallint[])) FROM replaced`

// A claimedBlock names a block under one claim. A slot that comes back has probably been written elsewhere meanwhile.
type claimedBlock struct {
	blockID
	epoch int64
}

// onlyCommits reports whether the write does nothing but commit offsets or update share partitions, in a group that is stored.
func (w *Write) onlyCommits() bool {
	for _, o := range w.Offsets {
		if o == nil {
			return false
		}
	}
	return w.Generation != nil && !w.Deleted && w.State == nil && len(w.Expired) == 0 && w.Shares.OnlyUpdates()
}

// presumeCommits is the presumed form of a write. It needs every change to be a commit to a block that this process wrote last, or
// an update of a share partition.
//
// A spare stamp can be below a transaction's that another process has drawn. That is safe, because such a transaction unpacks the
// blocks of its offsets, and replaceBlocks then fails.
func (s *Store) presumeCommits(tx *pg.Pipeline, claims []Claim, writes []Write, commits blockCommits) error {
	if len(commits) == 0 && !slices.ContainsFunc(writes, func(w Write) bool { return len(w.Shares.States) > 0 }) {
		return pg.ErrMustRead
	}
	ids, generations := make([]string, len(writes)), make([]int32, len(writes))
	for i, w := range writes {
		if !w.onlyCommits() {
			return pg.ErrMustRead
		}
		ids[i], generations[i] = w.ID, *w.Generation
	}
	wasRetainedFrom, was := make([]time.Time, len(commits)), make([][]byte, len(commits))
	for i, c := range commits {
		left, _ := s.blocks.Get(c.claimedBlock)
		if left == nil || !c.fits() {
			return pg.ErrMustRead
		}
		var err error
		if c.stored, err = left.unpack(); err != nil {
			return err
		}
		wasRetainedFrom[i], was[i] = left.retainedFrom, slices.Concat(left.offsets, left.metadata, left.ages)
	}
	now, err := tx.PresumeClockAndStamp()
	if err != nil {
		return err
	}
	claimed, epochs := claimColumns(claims)
	tx.Queue(presumeClaims, claimed, epochs)
	tx.Queue(presumeGroups, slotsOf(ids), pg.ByteStrings(ids), generations)
	if len(commits) > 0 {
		tx.Queue(replaceBlocks, append(commits.apply(tx, now), wasRetainedFrom, was)...)
	}
	shares.Queue(tx, shareWrites(claims, writes))
	return nil
}

// publish lets later writes presume the blocks that the commits wrote, and no others of theirs. Call it once they are committed.
func (s *Store) publish(commits blockCommits) {
	for _, c := range commits {
		if p := c.written; p != nil {
			s.blocks.Set(c.claimedBlock, p, len(c.group)+cap(p.offsets)+cap(p.metadata)+cap(p.ages))
		} else if left, _ := s.blocks.Get(c.claimedBlock); left != nil {
			s.blocks.Set(c.claimedBlock, nil, len(c.group))
		}
	}
}
