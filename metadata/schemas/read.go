package schemas

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/google/uuid"

	"github.com/silt/silt/metadata/internal/pg"
)

// A Version is one schema's place in a subject.
type Version struct {
	Subject string
	Number  int32
	ID      ID
	Deleted bool // Softly.
}

func (v *Version) fields() []any { return []any{&v.Subject, &v.Number, &v.ID, &v.Deleted} }

// Settings are those of a subject, or of the whole registry. A field that is not set is zero.
type Settings struct {
	Level     string
	Normalize *bool
	Mode      string
	NextMode  string // The mode that an import has replaced, and is to put back.
}

// Global is the name of the subject whose settings apply to the whole registry.
const Global = ""

// A Subject is all that a decision about one subject rests on.
type Subject struct {
	Name        string
	Versions    []Version // Oldest first, with those that are deleted softly.
	Digests     map[ID]Digests
	Own, Global Settings
}

// Digests are those of a schema as it is, and as it would be if it had been normalized.
type Digests struct{ Exact, Normal Digest }

const versionColumns = `subject, version, schema_id, deleted`

const selectSubject = `
SELECT ` + versionColumns + `, digest, normal
FROM subject_versions, LATERAL (SELECT digest, normal FROM schemas WHERE id = schema_id OFFSET 0) AS s
WHERE subject = $1 ORDER BY version`

const selectSettings = `SELECT subject, level, normalizes, mode, next_mode FROM subject_settings WHERE subject = ANY (ARRAY[$1, ''])`

// Subject reads a subject. One that does not exist has no versions.
func (s *Store) Subject(ctx context.Context, name string) (subject Subject, err error) {
	err = s.read(ctx, func(db *pg.Pipeline) { queueSubject(db, name, &subject) })
	return subject, err
}

func queueSubject(db *pg.Pipeline, name string, s *Subject) {
	*s = Subject{Name: name, Digests: map[ID]Digests{}}
	var v Version
	var exact, normal []byte
	pg.EachRow(db.Queue(selectSubject, name), append(v.fields(), &exact, &normal), func() error {
		var d Digests
		copy(d.Exact[:], exact)
		copy(d.Normal[:], normal)
		s.Versions, s.Digests[v.ID] = append(s.Versions, v), d
		return nil
	})
	var owner string
	var settings Settings
	columns := []any{&owner, &settings.Level, &settings.Normalize, &settings.Mode, &settings.NextMode}
	pg.EachRow(db.Queue(selectSettings, name), columns, func() error {
		if owner == name {
			s.Own = settings
		}
		if owner == Global {
			s.Global = settings
		}
		settings = Settings{}
		return nil
	})
}

const selectSchema = `SELECT guid, digest, packed FROM schemas WHERE id = $1 AND packed IS NOT NULL`

// Schema returns the schema that has an id, from memory if it was read lately. It fails with ErrNotFound if no version has it.
func (s *Store) Schema(ctx context.Context, id ID) (*Schema, error) {
	cached := &s.known.Load().cache.Load().schemas
	if found, ok := cached.Get(id); ok {
		return found, nil
	}
	var guid [16]byte
	var digest, packed []byte
	err := s.read(ctx, func(db *pg.Pipeline) {
		pg.EachRow(db.Queue(selectSchema, id), []any{&guid, &digest, &packed}, func() error { return nil })
	})
	if err != nil {
		return nil, err
	}
	if packed == nil {
		return nil, pg.ErrNotFound
	}
	content, err := unpack(packed, digest)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	const structBytes = 144
	found := &Schema{ID: id, GUID: guid, Content: content}
	cached.Set(id, found, len(packed)+structBytes)
	return found, nil
}

const selectGUID = `SELECT ARRAY(SELECT id FROM (SELECT id FROM schemas WHERE guid = $1 AND packed IS NOT NULL OFFSET 0) AS s ORDER BY id)`

// IDsOf returns the ids of the schema that has a GUID. Only an import can give it more than one.
func (s *Store) IDsOf(ctx context.Context, guid uuid.UUID) (ids []ID, err error) {
	err = s.read(ctx, func(db *pg.Pipeline) { pg.ScanRow(db.Queue(selectGUID, [16]byte(guid)), &ids) })
	return ids, err
}

const selectTaken = `SELECT EXISTS (SELECT FROM schemas WHERE id = $1 AND digest <> $2)`

// Taken reports whether an id names a schema with another digest, or once did.
func (s *Store) Taken(ctx context.Context, id ID, digest Digest) (taken bool, err error) {
	err = s.read(ctx, func(db *pg.Pipeline) { pg.ScanRow(db.Queue(selectTaken, id, digest[:]), &taken) })
	return taken, err
}

const selectMaxID = `SELECT coalesce((SELECT id FROM schemas WHERE id > 0 ORDER BY id DESC LIMIT 1), 0)`

// MaxID returns the highest id that a schema has or has had.
func (s *Store) MaxID(ctx context.Context) (id ID, err error) {
	err = s.read(ctx, func(db *pg.Pipeline) { pg.ScanRow(db.Queue(selectMaxID), &id) })
	return id, err
}

const selectReferrers = `
SELECT ARRAY(SELECT schema_id FROM (SELECT schema_id FROM schema_references WHERE subject = $1 AND version = $2 OFFSET 0) AS r
             WHERE EXISTS (SELECT FROM subject_versions WHERE schema_id = r.schema_id AND NOT deleted OFFSET 0) ORDER BY schema_id)`

// Referrers returns the schemas that refer to a version, leaving out those whose own versions are all deleted.
func (s *Store) Referrers(ctx context.Context, v Version) (ids []ID, err error) {
	err = s.read(ctx, func(db *pg.Pipeline) { pg.ScanRow(db.Queue(selectReferrers, v.Subject, v.Number), &ids) })
	return ids, err
}

// pageRows is how many versions a listing reads at a time.
const pageRows = 1000

const selectVersionsAfter = `
SELECT ` + versionColumns + ` FROM subject_versions WHERE (subject, version) > ($1, $2) ORDER BY subject, version LIMIT $3`

const selectUsesAfter = `
SELECT ` + versionColumns + ` FROM subject_versions WHERE schema_id = $4 AND (schema_id, subject, version) > ($4, $1, $2)
ORDER BY schema_id, subject, version LIMIT $3`

// Versions lists the versions of the subjects whose names begin with a prefix, by subject and number. An error ends the list.
func (s *Store) Versions(ctx context.Context, prefix string) iter.Seq2[Version, error] {
	return s.list(ctx, prefix, selectVersionsAfter)
}

// Uses lists the versions that have a schema, as Versions does.
func (s *Store) Uses(ctx context.Context, id ID) iter.Seq2[Version, error] {
	return s.list(ctx, "", selectUsesAfter, id)
}

// list holds no connection while its caller works.
func (s *Store) list(ctx context.Context, prefix, sql string, more ...any) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		for after := (Version{Subject: prefix}); ; {
			var page []Version
			err := s.read(ctx, func(db *pg.Pipeline) {
				var v Version
				pg.EachRow(db.Queue(sql, append([]any{after.Subject, after.Number, pageRows}, more...)...), v.fields(), func() error {
					page = append(page, v)
					return nil
				})
			})
			if err != nil {
				yield(Version{}, err)
				return
			}
			for _, after = range page {
				if !strings.HasPrefix(after.Subject, prefix) || !yield(after, nil) {
					return
				}
			}
			if len(page) < pageRows {
				return
			}
		}
	}
}
