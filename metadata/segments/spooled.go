package segments

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

// A State says where a segment's bytes are. A segment only ever moves down the list of states.
type State string

// The states. Only a spooled segment goes through the first two.
const (
	Unsealed  State = "open"      // Its writer may commit more to it.
	Sealed    State = "sealed"    // Its length is final, and its holders are to upload it.
	Stored    State = "stored"    // The bucket has it.
	Abandoned State = "abandoned" // An operator has given it up.
	Forgotten State = ""          // It has no row.
)

// Spooled reports whether the spools have the only copies, unless the segment is growing.
func (s State) Spooled() bool { return s == Unsealed || s == Sealed }

// A Segment is what Postgres knows of a segment.
type Segment struct {
	ID               segment.ID
	State            State
	Bytes, LiveBytes int64
	Age              time.Duration

	// These are set only while the segment is spooled.
	Copies     int
	Holders    []segment.SpoolID
	WriterGone bool // Its writer has no lease.
}

// Growing reports whether the segment is not finished, and has no holders because its chunks are appended to its object.
// That object has every committed chunk.
func (s Segment) Growing() bool { return s.State.Spooled() && len(s.Holders) == 0 }

// growingExpiry is the age at which any process may finish a growing segment. A live writer has done that long before.
const growingExpiry = 10 * time.Second

// unusedSegmentExpiry is the age at which any process may remove a spooled segment that no slice refers to. The wait lets the
// segment's holders deal with it first, if any of them is alive.
const unusedSegmentExpiry = time.Minute

const segmentFields = `
s.writer, s.number, s.state, s.bytes, s.live_bytes, now() - s.created_at, coalesce(h.copies, 0), h.holders,
h.copies IS NOT NULL AND s.writer <> ALL (ARRAY(SELECT writer FROM gateways WHERE expires_at > now()))`

const selectSegments = `
SELECT ` + segmentFields + ` FROM unnest($1::bigint[], $2::bigint[]) AS k (writer, number)
     CROSS JOIN LATERAL (SELECT * FROM segments WHERE writer = k.writer AND number = k.number OFFSET 0) AS s
     LEFT JOIN LATERAL (SELECT * FROM spooled WHERE writer = k.writer AND number = k.number OFFSET 0) AS h ON true`

const selectSpooled = `
SELECT ` + segmentFields + ` FROM spooled AS h,
     LATERAL (SELECT * FROM segments WHERE writer = h.writer AND number = h.number OFFSET 0) AS s
WHERE $1::bigint = 0 OR $1 = ANY (h.holders) OR h.writer = $2 AND h.holders <> '{}' ORDER BY s.created_at`

// willingSpools finds which of the spools in $3 may be given a segment, and locks their gateways' rows. A gateway that drains first
// marks its row, so the locks make it wait until the segment names its spool as a holder. The locks are taken and released in one
// round trip, so that a process that stalls cannot keep a gateway from renewing its lease. The rows are grouped because a spool has
// several for a moment after its gateway has restarted.
const willingSpools = `
willing AS (
    SELECT ARRAY(
        SELECT spool FROM (SELECT * FROM gateways WHERE spool = ANY ($3) ORDER BY node_id FOR SHARE) AS g
        GROUP BY spool HAVING bool_or(NOT draining) AND NOT bool_or(draining AND expires_at > now())) AS spools
)`

const insertOpenSegment = `
WITH ` + willingSpools + `, s AS (
    INSERT INTO segments (writer, number, state, bytes, live_bytes) SELECT $1, $2, 'open', 0, 0 FROM willing WHERE spools @> $3
), h AS (
    INSERT INTO spooled (writer, number, copies, holders) SELECT $1, $2, cardinality($3), $3 FROM willing WHERE spools @> $3
)
SELECT spools, spools @> $3 FROM willing`

const updateHolders = `
WITH ` + willingSpools + `, h AS (
    UPDATE spooled SET holders = $5 WHERE writer = $1 AND number = $2 AND holders = $4 AND (SELECT spools @> $3 FROM willing)
    RETURNING 1
)
SELECT spools, EXISTS (SELECT FROM h) FROM willing`

// sealSegment waits for a commit to the segment that is in flight. It writes the row even if the segment is already sealed, so that
// its own COMMIT proves that the standby has the state that it found.
const sealSegment = `
UPDATE segments SET state = CASE state WHEN 'open' THEN 'sealed' ELSE state END WHERE writer = $1 AND number = $2 RETURNING bytes`

const finishSegment = `
WITH s AS (UPDATE segments SET state = $4 WHERE writer = $1 AND number = $2 AND state = 'sealed' AND bytes = $3 RETURNING 1)
DELETE FROM spooled WHERE writer = $1 AND number = $2 AND EXISTS (SELECT FROM s) RETURNING true`

const finishLongerSegment = `
WITH s AS (UPDATE segments SET state = 'stored', bytes = $3 WHERE writer = $1 AND number = $2 AND state = 'sealed' AND bytes <= $3 RETURNING 1)
DELETE FROM spooled WHERE writer = $1 AND number = $2 AND EXISTS (SELECT FROM s)`

// If a gateway is uploading the segment all the same, its object becomes an orphan, which the compactor deletes.
const forgetUnusedSegment = `
WITH s AS (DELETE FROM segments WHERE writer = $1 AND number = $2 AND state = 'sealed' AND live_bytes = 0 RETURNING 1)
DELETE FROM spooled WHERE writer = $1 AND number = $2 AND EXISTS (SELECT FROM s)`

const forgetUnusedSegments = `
WITH gone AS (
    DELETE FROM segments WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM segments
                WHERE writer = h.writer AND number = h.number AND state IN ('open', 'sealed') AND live_bytes = 0
                  AND created_at < now() - $1::interval FOR UPDATE SKIP LOCKED)
        FROM spooled AS h))
    RETURNING writer, number
)
DELETE FROM spooled WHERE (writer, number) IN (SELECT * FROM gone)`

// A writer that was only paused finds its segment no longer open, and goes on in another.
const finishGrowingSegments = `
WITH stored AS (
    UPDATE segments SET state = 'stored' WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM segments
                WHERE writer = h.writer AND number = h.number AND state IN ('open', 'sealed')
                  AND created_at < now() - $1::interval FOR UPDATE SKIP LOCKED)
        FROM spooled AS h WHERE holders = '{}'))
    RETURNING writer, number
)
DELETE FROM spooled WHERE (writer, number) IN (SELECT * FROM stored)`

// An UnwillingError names a spool that cannot be given a segment, because its gateway drains or has left.
type UnwillingError struct{ Spool segment.SpoolID }

func (e *UnwillingError) Error() string {
	return fmt.Sprintf("spool %s takes no more segments", e.Spool)
}

// relyOn runs a statement that begins with willingSpools. It fails if one of the spools is unwilling, or if the statement changed
// nothing. Otherwise it calls remember.
func (s *Store) relyOn(
	ctx context.Context, remember func(*redo.Draft), spools []segment.SpoolID, sql string, id segment.ID, more ...any,
) error {
	var willing []segment.SpoolID
	var done bool
	err := s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		pg.EachRow(tx.Queue(sql, append([]any{id.Writer, id.Number, spools}, more...)...), []any{&willing, &done}, func() error {
			if done {
				remember(tx.Draft())
			}
			return nil
		})
		tx.QueueStamp()
		return nil
	})
	if err != nil {
		return err
	}
	for _, spool := range spools {
		if !slices.Contains(willing, spool) {
			return &UnwillingError{spool}
		}
	}
	if !done {
		return fmt.Errorf("%w: the holders of %s have changed", pg.ErrConflict, id)
	}
	return nil
}

// OpenSegment records a new spooled segment and its holders. Call it before the segment's first append, because a holder takes a
// copy that has no row for one that Postgres has forgotten. It fails with an UnwillingError if a holder is leaving.
// A growing segment has an empty list of holders, which must not be nil.
func (s *Store) OpenSegment(ctx context.Context, id segment.ID, holders []segment.SpoolID) error {
	remember := func(d *redo.Draft) {
		d.Move(chainOf(id), unopened, openAt(0))
		d.Add(replayOpenSegment, id.Writer, id.Number, holders)
	}
	return s.relyOn(ctx, remember, holders, insertOpenSegment, id)
}

// Seal makes sure that nothing more is committed to a segment, and returns it as it then is.
func (s *Store) Seal(ctx context.Context, id segment.ID) (Segment, error) {
	var found []Segment
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var length int64
		pg.EachRow(tx.Queue(sealSegment, id.Writer, id.Number), []any{&length}, func() error {
			tx.Draft().Move(chainOf(id), openAt(length), sealedAt(length))
			tx.Draft().Add(sealSegment, id.Writer, id.Number)
			return nil
		})
		tx.QueueStamp()
		collectStates(tx, &found, selectSegments, []int64{int64(id.Writer)}, []int64{id.Number})
		return nil
	})
	if err != nil || len(found) == 0 {
		return Segment{ID: id}, err
	}
	return found[0], nil
}

// Finish records that a segment which Seal returned is now Stored or Abandoned. It fails with ErrConflict unless the segment is
// still sealed and has the same length.
func (s *Store) Finish(ctx context.Context, sealed Segment, state State) error {
	outcome := pg.ErrConflict
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		args := []any{sealed.ID.Writer, sealed.ID.Number, sealed.Bytes, state}
		pg.EachRow(tx.Queue(finishSegment, args...), []any{nil}, func() error {
			tx.Draft().Add(finishSegment, args...)
			outcome = nil
			return nil
		})
		tx.QueueStamp()
		return nil
	})
	return cmp.Or(err, outcome)
}

// FoundStored records that the bucket has a sealed segment with the given size. That can be more than its committed length,
// if Postgres has lost commits to it. It does nothing unless the segment is still sealed, and no longer than that.
func (s *Store) FoundStored(ctx context.Context, id segment.ID, size int64) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(finishLongerSegment, id.Writer, id.Number, size)
		return nil
	})
}

// ForgetUnused removes a sealed segment if no slice refers to it, which saves its upload.
func (s *Store) ForgetUnused(ctx context.Context, id segment.ID) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Remembering(func() { tx.Queue(forgetUnusedSegment, id.Writer, id.Number) })
		tx.QueueStamp()
		return nil
	})
}

// QueueExpiry queues what the writers and holders of segments have left undone. It marks old growing segments as stored,
// and removes spooled ones that no slice refers to.
func QueueExpiry(tx *pg.Pipeline) {
	tx.Queue(finishGrowingSegments, growingExpiry)
	tx.Queue(forgetUnusedSegments, unusedSegmentExpiry)
}

// ChangeHolders gives a segment new holders. It fails with ErrConflict if the holders are no longer those in seen, and with an
// UnwillingError if any spool in reliedOn is leaving.
func (s *Store) ChangeHolders(ctx context.Context, seen Segment, holders, reliedOn []segment.SpoolID) error {
	remember := func(d *redo.Draft) { d.Add(replayHolders, seen.ID.Writer, seen.ID.Number, seen.Holders, holders) }
	return s.relyOn(ctx, remember, reliedOn, updateHolders, seen.ID, seen.Holders, holders)
}

// Describe returns what Postgres knows of each of the segments. It leaves out those that have no row.
func (s *Store) Describe(ctx context.Context, ids ...segment.ID) (map[segment.ID]Segment, error) {
	var found []Segment
	writers, numbers := pg.SegmentColumns(ids)
	db := s.pool.Work.Pipeline()
	collectStates(db, &found, selectSegments, writers, numbers)
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	known := make(map[segment.ID]Segment, len(found))
	for _, seg := range found {
		known[seg.ID] = seg
	}
	return known, nil
}

// Spooled returns the open and sealed segments, oldest first. If holder is not 0, it returns only those that this spool holds or
// that this process wrote to other spools.
func (s *Store) Spooled(ctx context.Context, holder segment.SpoolID) (found []Segment, err error) {
	var writer segment.WriterID
	if holder != 0 {
		writer = s.Writer()
	}
	db := s.pool.Work.Pipeline()
	collectStates(db, &found, selectSpooled, holder, writer)
	err = db.Send(ctx)
	return found, err
}

func collectStates(db *pg.Pipeline, found *[]Segment, sql string, args ...any) {
	var s Segment
	dest := []any{&s.ID.Writer, &s.ID.Number, &s.State, &s.Bytes, &s.LiveBytes, &s.Age, &s.Copies, &s.Holders, &s.WriterGone}
	pg.EachRow(db.Queue(sql, args...), dest, func() error {
		*found = append(*found, s)
		return nil
	})
}
