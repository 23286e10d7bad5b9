package schemas

import (
	"context"
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/golden"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type rig struct {
	*dbtest.Database
	*Store
}

func newRig(t *testing.T) rig {
	db := dbtest.New(t)
	pool, err := pg.Connect(t.Context(), pg.Config{URL: db.URL})
	dbtest.Check(t, err)
	t.Cleanup(pool.Close)
	return rig{db, New(pool)}
}

func (r rig) subject(name string) Subject {
	s, err := r.Subject(r.Context(), name)
	dbtest.Check(r, err)
	return s
}

func first(text string, references ...Reference) Registration {
	return Registration{Content: Content{Type: "AVRO", Text: text, References: references}, Number: 1}
}

func (r rig) add(subject string, registration Registration) ID {
	id, err := r.Register(r.Context(), r.subject(subject), registration)
	dbtest.Check(r, err)
	return id
}

func TestVersion1StaysReadable(t *testing.T) {
	content := Content{
		Type: "AVRO", Text: "{\"a\":\n1}", References: []Reference{{"n", "s", 2, 3}}, Metadata: []byte(`{"m":1}`), RuleSet: []byte(`{"r":2}`),
	}
	packed := golden.Check(t, "v1.schema", content.pack())
	digest := sha256.Sum256(packed)
	got, err := unpack(packed, digest[:])
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "the content", got, content)
}

func TestFrequentStatementsUseIndexes(t *testing.T) {
	dbtest.New(t).WantIndexProbes(map[string]string{
		"selectSubject": selectSubject, "selectSettings": selectSettings, "selectSchema": selectSchema, "selectGUID": selectGUID,
		"selectReferrers": selectReferrers, "selectVersionsAfter": selectVersionsAfter, "selectUsesAfter": selectUsesAfter,
		"selectHolders": selectHolders, "selectReferable": selectReferable, "selectReferenced": selectReferenced,
		"selectArchiving": selectArchiving, "markDeleted": markDeleted, "deleteVersions": deleteVersions, "purgeUnused": purgeUnused,
		"selectAudited": selectAudited, "selectAuditedVersions": selectAuditedVersions,
	})
}

func TestAChangeIsRefusedIfWhatItRestsOnHasChanged(t *testing.T) {
	r := newRig(t)
	stale := r.subject("a")
	id := r.add("a", first("x"))
	late := first("y")
	late.Number = 2
	_, err := r.Register(t.Context(), stale, late)
	dbtest.WantError(t, "after another registration", err, pg.ErrConflict)

	a := r.subject("a")
	dbtest.Check(t, r.Delete(t.Context(), a, a.Versions, false))
	_, err = r.Register(t.Context(), r.subject("b"), first("y", Reference{"x", "a", 1, id}))
	dbtest.WantError(t, "after its reference was deleted", err, pg.ErrConflict)
}

func TestNoIDIsGivenOutThatAJumpFromTheArchiveWouldNotPass(t *testing.T) {
	r := newRig(t) // Nothing writes an archive here, so its next id stays 1.
	r.Exec(`UPDATE schema_registry SET next_id = $1`, idLeap)
	last := r.add("a", first("x"))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if id, err := r.Register(ctx, r.subject("b"), first("y")); err == nil {
		t.Fatalf("id %d was given out", id)
	}

	r.Exec(`UPDATE schema_registry SET next_id = 1`)
	dbtest.Check(t, r.pool.Work.Transact(t.Context(), func(tx *pg.Pipeline) error {
		QueueJump(tx, int64(ledger.Leap))
		return nil
	}))
	dbtest.WantEqual(t, "the first id after a jump", r.add("b", first("y")), last+1)
}

func TestChangesAreRefusedBesideAnOldReleaseAndWhenFull(t *testing.T) {
	r := newRig(t)
	r.add("a", first("x"))
	r.Exec(`UPDATE schema_registry SET bytes = $1`, maxBytes)
	_, err := r.Register(t.Context(), r.subject("b"), first("y"))
	dbtest.WantError(t, "when full", err, ErrFull)
	a := r.subject("a")
	dbtest.Check(t, r.Delete(t.Context(), a, a.Versions, true))

	r.Exec(`UPDATE version_gate SET version = 1`)
	_, err = r.Register(t.Context(), r.subject("b"), first("y"))
	dbtest.WantError(t, "before the gate", err, ErrOldRelease)
}

func TestAnAuditNamesEachKindOfDamage(t *testing.T) {
	r := newRig(t)
	r.add("b", first("y", Reference{"x", "a", 1, r.add("a", first("x"))}))
	r.add("c", first("z"))
	r.add("d", first("w"))
	r.add("e", first("v"))
	r.Exec(`DELETE FROM subject_versions WHERE subject = 'a'; UPDATE schemas SET packed = packed || 'z' WHERE id = 3;
		DELETE FROM schemas WHERE id = 4; UPDATE schema_registry SET next_id = 5`)
	var faults []string
	dbtest.Check(t, r.Audit(t.Context(), func(fault string) { faults = append(faults, fault) }))
	for _, want := range []string{"1: no version", "2: its reference", "3: the stored schema is damaged", "4 is missing", "5: its id"} {
		if !strings.Contains(strings.Join(faults, "\n"), want) {
			t.Errorf("%q is not in %q", want, faults)
		}
	}
}
