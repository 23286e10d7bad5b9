package snapshot

import (
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

const captureOff = `SELECT set_config('silt.capture', 'off', true)`

// QueueCaptureOff keeps the rest of a transaction's changes out of the archive. It is for loading rows that came from there.
func QueueCaptureOff(tx *pg.Pipeline) { tx.Queue(captureOff) }

// An increment does not say which entries were trimmed, so a loaded journal has old ones, with holes between them.
const trimLoadedJournal = `DELETE FROM journal AS j USING folds AS f WHERE j.shard = f.shard AND j.seq < f.mark`

// The archive ignores these times when nothing else changes, so the loaded ones can be far too old.
const (
	restartRetention = `UPDATE group_offsets SET retained_from = now() WHERE retained_from < now()`
	restartBlocks    = `UPDATE offset_blocks SET retained_from = now() WHERE retained_from < now()`
	restartWriters   = `UPDATE writers SET seen_at = now()`
)

// Ordinals and stamps are only ever compared with those of other rows, so the rows say where the sequence must go on.
const resumeOffsetOrder = `
SELECT setval('offset_order', greatest(nextval('offset_order'), (SELECT max(ordinal) FROM group_offsets),
                                       (SELECT max(ordinal) FROM pending_offsets), (SELECT max(ordinal) FROM share_partitions),
                                       (SELECT max(o.ordinal) FROM offset_blocks AS b, offsets_in(b) AS o),
                                       (SELECT max(stamp) FROM transactions), (SELECT max(stamp) FROM groups)))`

const deleteAllChanges = `DELETE FROM archive_changes`

const selectJournalHeads = `ARRAY(SELECT (SELECT max(seq) FROM journal WHERE shard = s.shard) FROM shards AS s ORDER BY shard)`

const resumeArchive = `
UPDATE archive SET number = $1, id = $2, broken = $3, journal_through = ` + selectJournalHeads + `,
                   holder = 0, expires_at = '-infinity', attempts = '{}', supersedes = 0
WHERE one`

// A Resume says where the archive goes on after it has been loaded.
type Resume struct {
	Number archive.Number // The highest number in the bucket, even if that increment is damaged.
	ID     int64          // That increment's id, or 0 if the tables hold an earlier state. Broken must then be set.
	// Broken says that the next increment needs a checkpoint.
	Broken bool
}

// QueueResume ends a transaction that has loaded the archived tables. It makes up for what the archive leaves out, and has the next
// increment follow the given one.
func QueueResume(tx *pg.Pipeline, r Resume) {
	QueueCaptureOff(tx)
	for _, sql := range []string{trimLoadedJournal, restartRetention, restartBlocks, restartWriters, resumeOffsetOrder, deleteAllChanges} {
		tx.Queue(sql)
	}
	tx.Queue(resumeArchive, r.Number, r.ID, r.Broken)
}

const supersede = `UPDATE archive SET supersedes = $1 WHERE one AND supersedes = 0`

// QueueSupersede records that this database has all that an earlier incarnation committed, although it could not be compared with
// the archive. If the newest increment turns out to be that incarnation's, the archive goes on after it with a new checkpoint.
// The next increment that this database writes ends the permission.
func QueueSupersede(tx *pg.Pipeline, incarnation int64) { tx.Queue(supersede, incarnation) }
