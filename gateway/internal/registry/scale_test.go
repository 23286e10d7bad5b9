package registry

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/metadata/schemas"
)

// This stores what registrations would have: schemas of their own, ten to a subject.
const fill = `
WITH made AS (
    SELECT id, convert_to(E'\x01{"type":"AVRO"}\n{"type":"record","name":"Order","fields":[{"name":"f' || id || '","type":"int","default":0}]}',
                          'UTF8') AS packed FROM generate_series(1, $1::integer) AS id),
s AS (INSERT INTO schemas SELECT id, gen_random_uuid(), sha256(packed), sha256(packed), packed FROM made),
v AS (INSERT INTO subject_versions SELECT 'subject-' || (id - 1) / 10, (id - 1) % 10 + 1, id FROM made)
UPDATE schema_registry SET next_id = $1 + 1, archived_id = 1000000000`

func newFilledRig(tb testing.TB, n int) rig {
	r := newRig(tb)
	db, err := pgx.Connect(tb.Context(), r.postgres)
	check(tb, err)
	defer db.Close(context.Background())
	_, err = db.Exec(tb.Context(), fill, n)
	check(tb, err)
	return r
}

func TestAListingGoesOnPastOnePageOfRows(t *testing.T) {
	r := newFilledRig(t, 2500)
	r.Want("GET /subjects?offset=249", "", ok, `["subject-99"]`)
	r.Want("GET /schemas?offset=2499", "", ok, `[{"subject":"subject-99","version":10`)
}

func BenchmarkRegistry(b *testing.B) {
	for _, n := range []int{100, 100_000} {
		r := newFilledRig(b, n)
		lookUp := func() { r.Want(fmt.Sprint("GET /schemas/ids/", 1+rand.IntN(n)), "", http.StatusOK) }
		b.Run(fmt.Sprint("first lookup/", n), func(b *testing.B) {
			for b.Loop() {
				r.store.Schemas.Forget()
				lookUp()
			}
		})
		b.Run(fmt.Sprint("lookup/", n), func(b *testing.B) {
			for id := range schemas.ID(n) {
				_, err := r.store.Schemas.Schema(b.Context(), id+1)
				check(b, err)
			}
			for b.Loop() {
				lookUp()
			}
		})
		added := 0
		b.Run(fmt.Sprint("registration/", n), func(b *testing.B) {
			for b.Loop() {
				r.Register(fmt.Sprint("subject-", added/10, "-new"), body(record(fmt.Sprint("g", added, "?"))))
				added++
			}
		})
	}
}
