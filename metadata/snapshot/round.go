package snapshot

import (
	"context"
	"maps"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/incarnation"
	"github.com/silt/silt/metadata/internal/pg"
)

const (
	// maxAttempts is how many of the latest attempts at one increment are remembered. An attempt is made every few seconds at most.
	maxAttempts = 1024
	// deletionsAtOnce bounds the notes that one transaction deletes.
	deletionsAtOnce = 50_000
)

const selectUrgent = `
SELECT (SELECT wanted > finished FROM archive WHERE one) OR EXISTS (
    SELECT FROM archived_tables AS t WHERE urgent AND EXISTS (SELECT FROM archive_changes WHERE name = t.name COLLATE "C" OFFSET 0))`

const beginRound = `UPDATE archive SET started = started + 1 WHERE one RETURNING wanted > finished, freeing > finished, now(), ` + progressColumns

const selectBacklog = `
SELECT (SELECT coalesce(sum(count), 0) FROM archive_changes), journal_through <> ` + selectJournalHeads + ` FROM archive WHERE one`

const finishRound = `UPDATE archive SET finished = $2, finished_as_of = $3` + ifHeld

const recordAttempt = `UPDATE archive SET attempts = ($2::bigint || attempts)[:$3]` + ifHeld

const confirmIncrement = `
UPDATE archive SET number = $1, id = $2, finished = $3, finished_as_of = $4, journal_through = $5,
                   attempts = '{}', broken = false, supersedes = 0
WHERE one`

const deleteChanges = `DELETE FROM archive_changes WHERE name = $1 AND id = ANY ($2)`

const adoptIncrement = `UPDATE archive SET number = $2, id = $3, broken = broken OR $4, attempts = '{}'` + ifHeld

const drainJournal = `UPDATE archive SET journal_through = $1 WHERE one`

// The checkpoint that follows has the journal's entries so far.
const markBroken = `UPDATE archive SET broken = true, journal_through = ` + selectJournalHeads + ` WHERE one`

const discardChanges = `
WITH gone AS (DELETE FROM archive_changes WHERE ctid = ANY (ARRAY(SELECT ctid FROM archive_changes LIMIT $1)) RETURNING true)
SELECT count(*) FROM gone`

// A transaction whose changes were not noted, because archiving had not begun, holds this lock until it ends.
const awaitUnnoted = `SELECT pg_advisory_xact_lock(hashtext('silt capture'))`

// Autovacuum comes far too seldom for a table whose every row dies within seconds.
const vacuumChanges = `VACUUM (SKIP_LOCKED) archive_changes`

// Urgent reports whether a round was requested, or a table has changed whose changes are archived at once.
func (l *Lease) Urgent(ctx context.Context) (urgent bool, err error) {
	db := l.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(selectUrgent), &urgent)
	err = db.Send(ctx)
	return urgent, err
}

// A Round is one try at bringing the archive up to date.
type Round struct {
	Progress       // As the round began. Started is this round's number.
	Requested bool // It must write an increment even if nothing has changed.
	Frees     bool // A deletion waits for it.
	// Backlog counts the changes to rows that wait to be archived. A row counts once for each time that it changed.
	Backlog    int64
	NewEntries bool // The journal has entries that the archive lacks.

	began time.Time
}

// Begin begins a round.
func (l *Lease) Begin(ctx context.Context) (r Round, err error) {
	err = l.transact(ctx, func(tx *pg.Pipeline) {
		pg.ScanRow(tx.Queue(beginRound), append([]any{&r.Requested, &r.Frees, &r.began}, r.fields()...)...)
	})
	if err != nil {
		return r, err
	}
	// Only a read that follows the commit sees all that was committed while Started still had its old value.
	db := l.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectBacklog), &r.Backlog, &r.NewEntries)
	err = db.Send(ctx)
	return r, err
}

// Finish ends a round that had nothing to write.
func (l *Lease) Finish(ctx context.Context, r Round) error {
	return l.update(ctx, finishRound, r.Started, r.began)
}

// Attempt records an increment's id. It must precede the write, so that the object is recognised if the write's outcome is lost.
func (l *Lease) Attempt(ctx context.Context, h archive.Header) error {
	return l.update(ctx, recordAttempt, h.ID, maxAttempts)
}

// Confirm ends a round whose increment is in the bucket, and deletes the notes of the changes that it holds.
func (l *Lease) Confirm(ctx context.Context, r Round, c *Changes) error {
	return l.deleteNotes(ctx, c, confirmIncrement, c.Number, c.ID, r.Started, r.began, c.journalThrough)
}

// Drain deletes the notes of changes that are in a part of the checkpoint which a broken chain waits for. It finishes no round. If that
// checkpoint is abandoned, nothing is lost: the chain is still broken, and the next checkpoint reads every row again.
func (l *Lease) Drain(ctx context.Context, c *Changes) error {
	return l.deleteNotes(ctx, c, drainJournal, c.journalThrough)
}

// deleteNotes runs a statement that records where the changes have gone, and deletes their notes.
func (l *Lease) deleteNotes(ctx context.Context, c *Changes, record string, args ...any) error {
	left := maps.Clone(c.notes)
	err := l.transact(ctx, func(tx *pg.Pipeline) {
		tx.Queue(record, args...)
		queueSomeDeletions(tx, left)
	})
	// All of a large backlog could take longer to delete than the lease lasts. A note that stays only has its rows archived again.
	for err == nil && len(left) > 0 {
		err = l.transact(ctx, func(tx *pg.Pipeline) { queueSomeDeletions(tx, left) })
	}
	return err
}

// queueSomeDeletions queues the deletion of up to deletionsAtOnce of the notes, and removes those from the map.
func queueSomeDeletions(tx *pg.Pipeline, notes map[string][]int64) {
	room := deletionsAtOnce
	for table, ids := range notes {
		if len(ids) > room {
			tx.Queue(deleteChanges, table, ids[:room])
			notes[table] = ids[room:]
			return
		}
		tx.Queue(deleteChanges, table, ids)
		delete(notes, table)
		room -= len(ids)
	}
}

// Adopt makes an increment that was found in the bucket the newest. Nobody knows which changes it holds, so all notes stay, and the
// next increment repeats them. If broken is set, the next increment does not follow this one.
func (l *Lease) Adopt(ctx context.Context, number archive.Number, id int64, broken bool) error {
	return l.update(ctx, adoptIncrement, number, id, broken)
}

// MarkBehind closes the database for good, because another database has written to the archive.
func (l *Lease) MarkBehind(ctx context.Context) error {
	return l.transact(ctx, incarnation.QueueBehind)
}

// GiveUp discards the notes of all changes so far. The next increment then needs a checkpoint that was begun after the call.
func (l *Lease) GiveUp(ctx context.Context) error {
	for discarded := deletionsAtOnce; discarded == deletionsAtOnce; {
		err := l.transact(ctx, func(tx *pg.Pipeline) {
			tx.Queue(markBroken)
			pg.ScanRow(tx.Queue(discardChanges, deletionsAtOnce), &discarded)
		})
		if err != nil {
			return err
		}
	}
	db := l.pool.Work.Pipeline()
	db.Queue(awaitUnnoted)
	return db.Send(ctx)
}

// Vacuum frees the room of deleted notes.
func (l *Lease) Vacuum(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RoundTripTimeout)
	defer cancel()
	return l.pool.Work.With(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, vacuumChanges)
		return err
	})
}
