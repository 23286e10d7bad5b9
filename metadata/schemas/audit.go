package schemas

import (
	"context"
	"fmt"
	"slices"

	"github.com/silt/silt/metadata/internal/pg"
)

// auditRows is how many schemas one statement of an audit reads.
const auditRows = 64

// Each row comes with all that it is compared with, from one snapshot, so the registry may change during an audit.
const selectAudited = `
SELECT id, digest, packed, id < (SELECT next_id FROM schema_registry WHERE one),
       EXISTS (SELECT FROM subject_versions WHERE schema_id = s.id OFFSET 0),
       EXISTS (SELECT FROM schemas WHERE guid = s.guid AND digest <> s.digest OFFSET 0),
       ARRAY(SELECT r.version || ' ' || v.schema_id || ' ' || r.subject FROM schema_references AS r,
             LATERAL (SELECT schema_id FROM subject_versions WHERE (subject, version) = (r.subject, r.version) OFFSET 0) AS v
             WHERE r.schema_id = s.id)
FROM schemas AS s WHERE id > $1 ORDER BY id LIMIT $2`

const selectAuditedVersions = `
SELECT subject, version, schema_id, EXISTS (SELECT FROM schemas WHERE id = schema_id AND packed IS NOT NULL OFFSET 0)
FROM subject_versions WHERE (subject, version) > ($1, $2) ORDER BY subject, version LIMIT $3`

type audited struct {
	id                          ID
	digest, packed              []byte
	belowNext, used, sharesGUID bool
	referred                    []string
}

// Audit reports each schema that is damaged, whose id could be given out again, or that has lost what it refers to, and each version
// whose schema is missing.
func (s *Store) Audit(ctx context.Context, found func(fault string)) error {
	var a audited
	for rows := auditRows; rows == auditRows; {
		rows = 0
		db := s.pool.Work.Pipeline()
		columns := []any{&a.id, &a.digest, &a.packed, &a.belowNext, &a.used, &a.sharesGUID, &a.referred}
		pg.EachRow(db.Queue(selectAudited, a.id, auditRows), columns, func() error {
			rows++
			if fault := a.fault(); fault != "" {
				found(fmt.Sprintf("schema %d: %s", a.id, fault))
			}
			return nil
		})
		if err := db.Send(ctx); err != nil {
			return err
		}
	}
	return s.auditVersions(ctx, found)
}

func (a *audited) fault() string {
	switch {
	case !a.belowNext:
		return "its id is not below the next one to be given out"
	case a.sharesGUID:
		return "another schema has its GUID"
	case a.packed == nil:
		return ""
	case !a.used:
		return "no version has it"
	}
	content, err := unpack(a.packed, a.digest)
	if err != nil {
		return err.Error()
	}
	for _, to := range content.References {
		if !slices.Contains(a.referred, fmt.Sprintf("%d %d %s", to.Version, to.ID, to.Subject)) {
			return fmt.Sprintf("its reference to version %d of subject %q no longer leads to schema %d", to.Version, to.Subject, to.ID)
		}
	}
	return ""
}

func (s *Store) auditVersions(ctx context.Context, found func(fault string)) error {
	var v Version
	var whole bool
	for rows := pageRows; rows == pageRows; {
		rows = 0
		db := s.pool.Work.Pipeline()
		pg.EachRow(db.Queue(selectAuditedVersions, v.Subject, v.Number, pageRows), []any{&v.Subject, &v.Number, &v.ID, &whole}, func() error {
			rows++
			if !whole {
				found(fmt.Sprintf("subject %q version %d: its schema %d is missing", v.Subject, v.Number, v.ID))
			}
			return nil
		})
		if err := db.Send(ctx); err != nil {
			return err
		}
	}
	return nil
}
