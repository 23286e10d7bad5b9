package schemas

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/snapshot"
)

// A Registration adds a version to a subject.
type Registration struct {
	Content
	Normal Digest // See Digests.
	Number int32
	// An import sets ID, and may set GUID. Only an import may refer to a version that is deleted softly.
	ID   ID
	GUID uuid.UUID
}

// archiveWait bounds how long a registration waits for the archive.
const archiveWait = 10 * time.Second

// ErrNotArchived means that no further id can be given out until the bucket takes the archive's writes again.
var ErrNotArchived = errors.New("this id can be given out only once the archive has caught up, and the bucket has not taken it yet")

const selectHolders = `
SELECT id, digest = $1, packed IS NULL FROM schemas WHERE digest = $1 UNION
SELECT id, digest = $1, packed IS NULL FROM schemas WHERE id = $2 UNION
SELECT id, digest = $1, packed IS NULL FROM schemas WHERE guid = $3 ORDER BY id`

const selectReferable = `SELECT EXISTS (SELECT FROM subject_versions WHERE (subject, version) = ($1, $2) AND schema_id = $3 AND ($4 OR NOT deleted))`

const (
	insertSchema    = `INSERT INTO schemas (id, guid, digest, normal, packed) VALUES ($1, $2, $3, $4, $5)`
	refillSchema    = `UPDATE schemas SET packed = $2 WHERE id = $1`
	insertReference = `INSERT INTO schema_references (subject, version, schema_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`
	insertVersion   = `INSERT INTO subject_versions (subject, version, schema_id) VALUES ($1, $2, $3)`
)

// Register adds a version, and returns its schema's id. A schema that has or once had an id gets the same one again.
// It also fails with ErrConflict if a version that the schema refers to has changed.
func (s *Store) Register(ctx context.Context, seen Subject, r Registration) (ID, error) {
	for archived := ID(0); ; {
		id, stored, err := s.register(ctx, seen, r, archived)
		if err != nil || stored {
			return id, err
		}
		if err := s.awaitArchive(ctx); err != nil {
			return 0, err
		}
		archived = id
	}
}

func (s *Store) awaitArchive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, archiveWait)
	defer cancel()
	if err := snapshot.New(s.pool).Await(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrNotArchived, err)
	}
	return nil
}

// register is one try. The archive is known to have a next id of at least archived. If the schema's id lies too far beyond the
// archive's, register stores nothing but a next id that reaches it.
func (s *Store) register(ctx context.Context, seen Subject, r Registration, archived ID) (id ID, stored bool, err error) {
	packed := r.pack()
	digest := sha256.Sum256(packed)
	guid := [16]byte(cmp.Or(r.GUID, uuid.UUID(digest[:16])))
	var holders []holder
	referable := make([]bool, len(r.References))
	ask := func(tx *pg.Pipeline) {
		var h holder
		pg.EachRow(tx.Queue(selectHolders, digest[:], r.ID, guid), []any{&h.id, &h.same, &h.erased}, func() error {
			holders = append(holders, h)
			return nil
		})
		for i, to := range r.References {
			pg.ScanRow(tx.Queue(selectReferable, to.Subject, to.Version, to.ID, r.ID != 0), &referable[i])
		}
	}
	err = s.change(ctx, seen, ask, func(tx *pg.Pipeline, h *head) error {
		if slices.Contains(referable, false) {
			return pg.ErrConflict
		}
		chosen, isNew, err := chooseID(h.nextID, r.ID, holders)
		if err != nil {
			return err
		}
		id, h.archivedID = chosen.id, max(h.archivedID, int64(archived))
		stored = int64(id) < h.archivedID+idLeap
		if !stored {
			h.nextID = max(h.nextID, int64(id))
			return nil
		}
		if isNew {
			tx.Queue(insertSchema, id, guid, digest[:], r.Normal[:], packed)
			h.Entries++
		} else if chosen.erased {
			tx.Queue(refillSchema, id, packed)
		}
		if isNew || chosen.erased {
			queueReferences(tx, id, r.References)
			h.Bytes += int64(len(packed))
		}
		tx.Queue(insertVersion, seen.Name, r.Number, id)
		h.nextID, h.Entries = max(h.nextID, int64(id)+1), h.Entries+1
		return nil
	})
	return id, stored, err
}

func queueReferences(tx *pg.Pipeline, id ID, references []Reference) {
	for _, to := range references {
		tx.Queue(insertReference, to.Subject, to.Version, id)
	}
}
