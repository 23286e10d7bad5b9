package schemas

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/silt/silt/metadata/internal/pg"
)

// The limits of a registry's Usage.
const (
	maxEntries = 2_000_000
	maxBytes   = 1 << 30
)

// The refusals of a change. Nothing was written.
var (
	ErrFull       = fmt.Errorf("the registry is full: it can have %d ids, versions and settings together, and 1 GiB of schemas", maxEntries)
	ErrOldRelease = errors.New("the registry takes changes once every process of the first release has stopped")
	ErrReferenced = errors.New("another schema refers to it")
	ErrNotEmpty   = errors.New("it has versions")
)

const lockHead = selectHead + ` FOR UPDATE`

// A trigger notes each change of the head, and the note stays until the archive has it or is marked as broken.
const selectArchiving = `
SELECT (SELECT version >= 2 FROM version_gate WHERE one),
       NOT broken AND NOT EXISTS (SELECT FROM archive_changes WHERE name = 'schema_registry' OFFSET 0)
FROM archive WHERE one`

// The ids never fall, because a recovery that is begun again can replay this statement after its first run has jumped.
const updateHead = `
UPDATE schema_registry SET version = version + 1, next_id = greatest(next_id, $1), archived_id = greatest(archived_id, $2),
                           entries = entries + $3, bytes = bytes + $4 WHERE one`

// change makes one change in two round trips. The first locks the registry, checks that the subject is still as the caller saw it,
// and sends the reads that ask queues. The second sends what write queues. write also updates the head that it is given.
func (s *Store) change(ctx context.Context, seen Subject, ask func(*pg.Pipeline), write func(*pg.Pipeline, *head) error) error {
	if err := s.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.writing.Release(1)
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		var found head
		var current Subject
		var upgraded, archived bool
		pg.ScanRow(tx.Queue(lockHead), found.fields()...)
		tx.QueueStamp()
		pg.ScanRow(tx.Queue(selectArchiving), &upgraded, &archived)
		queueSubject(tx, seen.Name, &current)
		ask(tx)
		switch err := tx.Send(ctx); {
		case err != nil:
			return err
		case !upgraded:
			return ErrOldRelease // Nothing is archived or healed yet, so a loss of commits could give an id out twice.
		case !reflect.DeepEqual(current, seen):
			return pg.ErrConflict
		}
		next := found
		if archived {
			next.archivedID = found.nextID
		}
		tx.Draft().Move(registryChain, found.version, found.version+1)
		tx.Remembering(func() {
			err = write(tx, &next)
			tx.Queue(updateHead, next.nextID, next.archivedID, next.Entries-found.Entries, next.Bytes-found.Bytes)
		})
		if next.Entries > max(found.Entries, maxEntries) || next.Bytes > max(found.Bytes, maxBytes) {
			return ErrFull
		}
		return err
	})
}

// The versions that are being deleted do not count as referrers, so a subject whose versions refer to each other can go as a whole.
const selectReferenced = `
SELECT EXISTS (
    SELECT FROM schema_references AS r WHERE subject = $1 AND version = ANY ($2) AND EXISTS (
        SELECT FROM subject_versions
        WHERE schema_id = r.schema_id AND ($3 OR NOT deleted) AND NOT (subject = $1 AND version = ANY ($2)) OFFSET 0) OFFSET 0)`

const (
	markDeleted    = `UPDATE subject_versions SET deleted = true WHERE subject = $1 AND version = ANY ($2)`
	deleteVersions = `DELETE FROM subject_versions WHERE subject = $1 AND version = ANY ($2)`
)

const purgeUnused = `
WITH unused AS (SELECT id, octet_length(packed) AS bytes FROM schemas AS s
                WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM subject_versions WHERE schema_id = s.id OFFSET 0)),
     emptied AS (UPDATE schemas SET packed = NULL WHERE id = ANY (ARRAY(SELECT id FROM unused))),
     unlinked AS (DELETE FROM schema_references WHERE schema_id = ANY (ARRAY(SELECT id FROM unused)))
UPDATE schema_registry SET purges = purges + 1, bytes = bytes - (SELECT coalesce(sum(unused.bytes), 0) FROM unused) WHERE one`

// Delete deletes some of a subject's versions. It fails with ErrReferenced if that would leave a schema without what it refers to.
// A permanent deletion also erases the schemas that no version has any more, and with the last version the subject's settings.
func (s *Store) Delete(ctx context.Context, seen Subject, versions []Version, permanent bool) error {
	var numbers []int32
	var ids []ID
	for _, v := range versions {
		numbers, ids = append(numbers, v.Number), append(ids, v.ID)
	}
	var referenced bool
	ask := func(tx *pg.Pipeline) {
		pg.ScanRow(tx.Queue(selectReferenced, seen.Name, numbers, permanent), &referenced)
	}
	err := s.change(ctx, seen, ask, func(tx *pg.Pipeline, h *head) error {
		switch {
		case referenced:
			return ErrReferenced
		case !permanent:
			tx.Queue(markDeleted, seen.Name, numbers)
			return nil
		case len(versions) == len(seen.Versions):
			queueSettings(tx, h, seen, Settings{})
		}
		tx.Queue(deleteVersions, seen.Name, numbers)
		tx.Queue(purgeUnused, ids)
		h.Entries -= int64(len(versions))
		return nil
	})
	if err == nil && permanent {
		_ = s.Refresh(ctx) // If this fails the deletion still stands, and the next refresh finds it.
	}
	return err
}

const selectInUse = `
SELECT CASE WHEN NOT $2 THEN false
            WHEN $1 = '' THEN EXISTS (SELECT FROM subject_versions WHERE subject > '' AND NOT deleted)
            ELSE EXISTS (SELECT FROM subject_versions WHERE subject = $1 AND NOT deleted) END`

const (
	deleteSettings = `DELETE FROM subject_settings WHERE subject = $1`
	insertSettings = `INSERT INTO subject_settings (subject, level, normalizes, mode, next_mode) VALUES ($1, $2, $3, $4, $5)`
)

// Configure replaces a subject's settings. With ifEmpty it fails with ErrNotEmpty if they would apply to a version that is not deleted.
func (s *Store) Configure(ctx context.Context, seen Subject, settings Settings, ifEmpty bool) error {
	var inUse bool
	ask := func(tx *pg.Pipeline) { pg.ScanRow(tx.Queue(selectInUse, seen.Name, ifEmpty), &inUse) }
	return s.change(ctx, seen, ask, func(tx *pg.Pipeline, h *head) error {
		if inUse {
			return ErrNotEmpty
		}
		queueSettings(tx, h, seen, settings)
		return nil
	})
}

func queueSettings(tx *pg.Pipeline, h *head, s Subject, settings Settings) {
	if s.Own != (Settings{}) {
		tx.Queue(deleteSettings, s.Name)
		h.Entries--
	}
	if settings != (Settings{}) {
		tx.Queue(insertSettings, s.Name, settings.Level, settings.Normalize, settings.Mode, settings.NextMode)
		h.Entries++
	}
}
