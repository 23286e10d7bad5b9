package snapshot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
)

// A loader loads steps into a database that has an archived table of its own, pets, with one row that a load must remove.
type loader struct {
	*dbtest.Database
	store *Store
}

func newLoader(t *testing.T, nameConstraint string) loader {
	db := dbtest.New(t)
	db.Exec(`CREATE TABLE pets (id bigint PRIMARY KEY, name text NOT NULL ` + nameConstraint + `, legs bigint NOT NULL DEFAULT 4);
		INSERT INTO pets VALUES (99, 'old'); SELECT archive_table('pets', '{id}')`)
	pool, err := pg.Connect(t.Context(), pg.Config{URL: db.URL})
	dbtest.Check(t, err)
	t.Cleanup(pool.Close)
	return loader{db, New(pool)}
}

func (l loader) load(steps ...archive.Step) error {
	return l.store.Load(l.Context(), func(yield func(archive.Step, error) bool) {
		for _, step := range steps {
			if !yield(step, nil) {
				return
			}
		}
	}, Resume{Number: 7, ID: 8})
}

func (l loader) wantPets(want ...string) {
	l.Helper()
	if got := texts(l.Database, `SELECT concat_ws(' ', id, name, legs) FROM pets ORDER BY id`); !slices.Equal(got, want) {
		l.Fatalf("got the rows %q, want %q", got, want)
	}
}

func bigint(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// pets returns a section with the columns name and id, in another order than the table's. An empty name deletes the row.
func pets(names map[int]string) archive.Section {
	s := archive.Section{Table: "pets", Columns: []archive.Column{{Name: "name", Type: "text"}, {Name: "id", Type: "bigint"}}, Key: []int{1}}
	for id, name := range names {
		if name == "" {
			s.Deleted.Append(bigint(id))
		} else {
			s.Rows.Append([]byte(name), bigint(id))
		}
	}
	return s
}

func part(sections ...archive.Section) archive.Step {
	return archive.Step{Schema: pg.OwnSchema(), Sections: sections}
}

func increment(sections ...archive.Section) archive.Step {
	step := part(sections...)
	step.Number, step.Changes = 1, true
	return step
}

func TestALoadKeepsTheLastChangeOfEachRow(t *testing.T) {
	l := newLoader(t, "")
	replaced := pets(map[int]string{5: "deleted and written at once"})
	replaced.Deleted.Append(bigint(5))
	dbtest.Check(t, l.load(
		part(pets(map[int]string{1: "untouched", 2: "first"})), part(pets(map[int]string{3: "doomed", 4: "first"})),
		increment(pets(map[int]string{2: "second", 4: "", 6: "brief"})),
		increment(pets(map[int]string{2: "third", 3: ""}), pets(map[int]string{4: "back", 6: ""}), replaced),
	))
	l.wantPets("1 untouched 4", "2 third 4", "4 back 4", "5 deleted and written at once 4")
	if l.Number(`SELECT count(*) FROM archive_changes`) != 0 || l.Number(`SELECT number * 10 + id FROM archive`) != 78 {
		t.Fatal("the archive does not simply go on from the load")
	}
}

func TestACheckpointsRowsMayConflictUntilTheIncrementsAreApplied(t *testing.T) {
	l := newLoader(t, "UNIQUE")
	dbtest.Check(t, l.load(
		part(pets(map[int]string{1: "rex", 2: "rex", 3: "a", 4: "b"})),
		increment(pets(map[int]string{1: "", 3: "b", 4: "a"})),
	))
	l.wantPets("2 rex 4", "3 b 4", "4 a 4")
}

func TestATableOfManyBuffersIsLoadedOverALargeOne(t *testing.T) {
	const rows = 20_000
	l, names, changed := newLoader(t, ""), map[int]string{}, map[int]string{}
	l.Exec(`INSERT INTO pets SELECT -n, repeat('x', 1000) FROM generate_series(1, 10000) AS n`)
	for id := range rows {
		names[id], changed[id] = strings.Repeat("a", 200), strings.Repeat("b", id%2*300)
	}
	dbtest.Check(t, l.load(part(pets(names)), increment(pets(changed))))
	if got := l.Number(`SELECT sum(length(name)) FROM pets`); got != rows/2*300 {
		t.Fatalf("the names have %d bytes", got)
	}
}

func TestAnOlderSchemaIsLoadedByTheNamesOfItsColumns(t *testing.T) {
	l := newLoader(t, "")
	withColumn := func(column string, id int) archive.Section {
		s := pets(nil)
		s.Columns = append(s.Columns, archive.Column{Name: column, Type: "bigint"})
		s.Rows.Append([]byte(column), bigint(id), bigint(2))
		return s
	}
	droppedTable := pets(map[int]string{9: "fossil"})
	droppedTable.Table = "fossils"
	older := []archive.Step{part(withColumn("dropped", 1), droppedTable), increment(withColumn("dropped", 2))}
	older[0].Schema--
	older[1].Schema--
	dbtest.Check(t, l.load(append(older, increment(withColumn("legs", 3)))...))
	l.wantPets("1 dropped 4", "2 dropped 4", "3 legs 2")
	if l.Number(`SELECT count(*) FROM coordinators`) == 0 {
		t.Fatal("a table that the archive does not have has lost its first rows")
	}
}

func TestALoadThatFailsChangesNothing(t *testing.T) {
	l := newLoader(t, "")
	newer := increment()
	newer.Schema++
	altered := func(change func(*archive.Section)) archive.Step {
		s := pets(map[int]string{2: "b"})
		change(&s)
		return increment(s)
	}
	for complaint, step := range map[string]archive.Step{
		"newer release":     newer,
		"a table":           altered(func(s *archive.Section) { s.Table = "pets; DROP TABLE pets" }),
		"a column":          altered(func(s *archive.Section) { s.Columns[0].Name = "other" }),
		`is "bytea" in the`: altered(func(s *archive.Section) { s.Columns[0].Type = "bytea" }),
		"another key":       altered(func(s *archive.Section) { s.Key = []int{0} }),
	} {
		if err := l.load(part(pets(map[int]string{1: "a"})), step); !strings.Contains(fmt.Sprint(err), complaint) {
			t.Errorf("got %v, want a complaint about %s", err, complaint)
		}
		l.wantPets("99 old 4")
	}
}

func TestALoadedJournalBeginsAtTheFoldMarkAndHasNoHole(t *testing.T) {
	l := newLoader(t, "")
	l.Exec(`DELETE FROM shards WHERE shard > 0; UPDATE folds SET mark = 5`)
	entries := func(seqs ...int) archive.Section {
		s := archive.Section{Table: "journal", Key: []int{0, 1}, Columns: []archive.Column{
			{Name: "shard", Type: "smallint"}, {Name: "seq", Type: "bigint"}, {Name: "id", Type: "bigint"}, {Name: "entry", Type: "bytea"},
		}}
		for _, seq := range seqs {
			s.Rows.Append([]byte{0, 0}, bigint(seq), bigint(seq), []byte{1})
		}
		return s
	}
	for _, torn := range [][]int{{1}, {6}, {5, 7}} {
		if err := l.load(part(entries(torn...))); !errors.Is(err, archive.ErrBroken) {
			t.Fatalf("the entries %v gave %v", torn, err)
		}
	}
	dbtest.Check(t, l.load(part(entries(1, 2, 5)), increment(entries(5, 6))))
	if got := texts(l.Database, `SELECT seq::text FROM journal ORDER BY seq`); !slices.Equal(got, []string{"5", "6"}) {
		t.Fatalf("got the entries %v", got)
	}
}

func TestADamagedBlockOfOffsetsDoesNotStopALoad(t *testing.T) {
	l := newLoader(t, "")
	l.Exec(`INSERT INTO offset_blocks VALUES (1, 'g', gen_random_uuid(), 0, 'epoch', '\x01000000000000000007000000', '',
		int8send(0) || int8send(9223372036854775807))`)
	l.Exec(`UPDATE offset_blocks SET offsets = substr(offsets, 2)`)
	dbtest.Check(t, l.load(part(pets(nil))))
	dbtest.WantEqual(t, "whether its ordinal was ignored", l.Number(`SELECT nextval('offset_order')`) < 1<<62, true)
}

func TestALoadRestartsTheRetentionOfABlockOfOffsetsAndGoesOnAboveItsOrdinals(t *testing.T) {
	l := newLoader(t, "")
	// Offset 7 of partition 0, which was committed in 1970 with the ordinal 1000.
	l.Exec(`INSERT INTO offset_blocks VALUES (1, 'g', gen_random_uuid(), 0, 'epoch', '\x01000000000000000007000000', '',
		int8send(0) || int8send(1000))`)
	dbtest.Check(t, l.load(part(pets(nil))))
	const recent = `SELECT count(*) FROM offset_blocks AS b, offsets_in(b) AS o WHERE o.retained_from > now() - interval '1 day'`
	dbtest.WantEqual(t, "offsets whose retention has restarted", l.Number(recent), 1)
	dbtest.WantEqual(t, "the next ordinal is higher", l.Number(`SELECT nextval('offset_order')`) > 1000, true)
}
