package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/golden"
)

var testCluster = [16]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}

func sampleSections() []Section {
	s := Section{Table: "topics", Columns: []Column{{"name", "text"}, {"id", "bigint"}, {"notes", "text[]"}}, Key: []int{1}}
	s.Rows.Append([]byte(strings.Repeat("orders", 50)), []byte{0, 0, 0, 0, 0, 0, 0, 7}, nil)
	s.Rows.Append([]byte{}, []byte{0, 0, 0, 0, 0, 0, 0, 8}, nil)
	s.Deleted.Append([]byte{0, 0, 0, 0, 0, 0, 0, 9})
	return []Section{s, {Table: "empty", Columns: []Column{{"one", "boolean"}}}}
}

func sampleIncrement() Increment {
	return Increment{Header{
		Cluster: testCluster, Number: 42, ID: 0x1111, Previous: 0x2222, Incarnation: -0x3333, Schema: 6,
		Time: time.UnixMilli(1_800_000_000_123).UTC(), Checkpoint: &Checkpoint{ID: 0x4444, Base: 39, Parts: 3},
	}, sampleSections()}
}

func samplePart() Part {
	return Part{PartHeader{Cluster: testCluster, Checkpoint: 0x4444, Base: 39, Index: 2, Schema: 6, Changes: true}, sampleSections()}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func valuesOf(r Rows) (rows [][][]byte) {
	for values := range r.All() {
		rows = append(rows, slices.Clone(values))
	}
	return rows
}

func wantSections(t *testing.T, got, want []Section) {
	t.Helper()
	flatten := func(sections []Section) (flat []any) {
		for _, s := range sections {
			flat = append(flat, s.Table, s.Columns, s.Key, s.Rows.Len(), valuesOf(s.Rows), s.Deleted.Len(), valuesOf(s.Deleted))
		}
		return flat
	}
	if !reflect.DeepEqual(flatten(got), flatten(want)) {
		t.Errorf("got sections %v, want %v", flatten(got), flatten(want))
	}
}

// reseal makes both checksums right again after a change.
func reseal(e envelope, data []byte) []byte {
	if len(data) < e.headerBytes()+checksumBytes {
		return data
	}
	header := appendChecksum(bytes.Clone(data[:e.headerBytes()-checksumBytes]))
	return appendChecksum(append(header, data[e.headerBytes():len(data)-checksumBytes]...))
}

// withContent returns a valid increment's header around any content, which claims to have the given size.
func withContent(content []byte, size int) []byte {
	data := must(sampleIncrement().Encode())[:incrementEnvelope.headerBytes()]
	binary.BigEndian.PutUint32(data[8:], uint32(size))
	return reseal(incrementEnvelope, appendChecksum(compressor().EncodeAll(content, data)))
}

// The compressor's output may change with its version. So whole objects are only read, and their uncompressed bytes are compared.
func TestGoldenObjectsAreStillReadAndWritten(t *testing.T) {
	increment := must(DecodeIncrement(must(os.ReadFile("testdata/increment-v1.bin"))))
	if want := sampleIncrement().Header; !reflect.DeepEqual(increment.Header, want) {
		t.Errorf("got %+v, want %+v", increment.Header, want)
	}
	wantSections(t, increment.Sections, sampleSections())

	part := must(DecodePart(must(os.ReadFile("testdata/part-v1.bin"))))
	if want := samplePart().PartHeader; part.PartHeader != want {
		t.Errorf("got %+v, want %+v", part.PartHeader, want)
	}
	wantSections(t, part.Sections, sampleSections())

	golden.Check(t, "uncompressed-v1.bin", slices.Concat(
		must(sampleIncrement().Encode())[:incrementEnvelope.headerBytes()],
		must(samplePart().Encode())[:partEnvelope.headerBytes()],
		must(packSections(sampleSections()))))
}

func randomRows(random *rand.Rand, width int) (rows Rows, values [][][]byte) {
	for range random.IntN(20) {
		var row [][]byte
		for range width {
			var value []byte
			if random.IntN(5) > 0 {
				value = make([]byte, random.IntN(1<<random.IntN(10)))
			}
			for i := range value {
				value[i] = byte(random.Uint32())
			}
			row = append(row, value)
		}
		rows.Append(row...)
		values = append(values, row)
	}
	return rows, values
}

func TestRandomObjectsComeBackAsTheyWere(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			want := sampleIncrement()
			want.Number, want.ID, want.Previous = 40+Number(random.Int64N(1<<50)), int64(random.Uint64()), int64(random.Uint64())
			if random.IntN(2) == 0 {
				want.Checkpoint = nil
			}
			want.Sections = make([]Section, random.IntN(5))
			values := make([][][][]byte, len(want.Sections))
			for i := range want.Sections {
				s := &want.Sections[i]
				s.Table = strings.Repeat("t", 1+random.IntN(maxNameBytes))
				for column := range 1 + random.IntN(12) {
					s.Columns = append(s.Columns, Column{fmt.Sprint("c", column), "bytea"})
				}
				s.Key = random.Perm(len(s.Columns))[:1+random.IntN(len(s.Columns))]
				s.Rows, values[i] = randomRows(random, len(s.Columns))
				s.Deleted, _ = randomRows(random, len(s.Key))
			}

			got := must(DecodeIncrement(must(want.Encode())))
			if !reflect.DeepEqual(got.Header, want.Header) {
				t.Errorf("got %+v, want %+v", got.Header, want.Header)
			}
			wantSections(t, got.Sections, want.Sections)
			for i, s := range got.Sections {
				if !reflect.DeepEqual(valuesOf(s.Rows), values[i]) { // DeepEqual tells NULL from an empty value.
					t.Errorf("section %d has other values than were appended", i)
				}
			}
			wantSections(t, must(DecodePart(must(Part{samplePart().PartHeader, want.Sections}.Encode()))).Sections, want.Sections)
		})
	}
}

func TestAnyCutOrFlippedBitIsDamage(t *testing.T) {
	increment, part := must(sampleIncrement().Encode()), must(samplePart().Encode())
	wantDamage := func(what string, data []byte) {
		_, asIncrement := DecodeIncrement(data)
		_, asPart := DecodePart(data)
		if !errors.Is(asIncrement, ErrCorrupt) || !errors.Is(asPart, ErrCorrupt) {
			t.Errorf("%s: got %v and %v", what, asIncrement, asPart)
		}
	}
	for _, data := range [][]byte{increment, part} {
		wantDamage("a byte more", append(bytes.Clone(data), 0))
		for i := range data {
			wantDamage(fmt.Sprint("cut at ", i), data[:i])
			for bit := range 8 {
				flipped := bytes.Clone(data)
				flipped[i] ^= 1 << bit
				wantDamage(fmt.Sprintf("bit %d of byte %d", bit, i), flipped)
			}
		}
	}
	if _, err := DecodeIncrement(part); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a part as an increment: %v", err)
	}
}

func TestDecodingTakesNoMoreMemoryThanTheHeaderClaims(t *testing.T) {
	zeros := make([]byte, 32<<20)
	for name, data := range map[string][]byte{"claims little": withContent(zeros, 1000), "claims too much": withContent(nil, MaxContentBytes+1)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := DecodeIncrement(data)
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrCorrupt) || taken > 8<<20 {
			t.Errorf("%s: took %d bytes, and the error is %v", name, taken, err)
		}
	}
	many := bytes.Repeat(must(packSections(sampleSections()[1:])), maxSections+1)
	if _, err := DecodeIncrement(withContent(many, len(many))); !errors.Is(err, ErrCorrupt) {
		t.Errorf("too many sections: %v", err)
	}
}

func TestNothingIsEncodedThatCouldNotBeDecoded(t *testing.T) {
	for name, spoil := range map[string]func(*Increment){
		"no number":                func(i *Increment) { i.Number = 0 },
		"no id":                    func(i *Increment) { i.ID = 0 },
		"nothing to build on":      func(i *Increment) { i.Previous, i.Checkpoint = 0, nil },
		"a base that is not older": func(i *Increment) { i.Checkpoint.Base = i.Number },
		"a checkpoint of no parts": func(i *Increment) { i.Checkpoint.Parts = 0 },
		"a long name":              func(i *Increment) { i.Sections[0].Table = strings.Repeat("t", 256) },
		"a key beyond the columns": func(i *Increment) { i.Sections[0].Key[0] = 3 },
		"a short row":              func(i *Increment) { i.Sections[0].Rows.Append(nil) },
		"a long deleted key":       func(i *Increment) { i.Sections[0].Deleted.Append(nil, nil) },
	} {
		increment := sampleIncrement()
		spoil(&increment)
		if _, err := increment.Encode(); err == nil {
			t.Errorf("%s: encoded", name)
		}
	}
	large := sampleIncrement()
	large.Sections[1].Rows.Append(make([]byte, 1<<20))
	large.Sections = slices.Repeat(large.Sections, MaxContentBytes>>20)
	if _, err := large.Encode(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("too large: %v", err)
	}
}

func TestOnlyKeysThatSiltWritesAreParsed(t *testing.T) {
	for key, want := range map[string]Name{
		"archive/increments/000000000042":                          {Number: 42},
		"archive/increments/1000000000000":                         {Number: 1e12},
		"archive/checkpoints/000000000000-ffffffffffffffff-000002": {Checkpoint: -1, Index: 2},
		"archive/increments/42":                                    {},
		"archive/increments/000000000000":                          {},
		"archive/increments/-00000000042":                          {},
		"archive/increments/000000000042.bak":                      {},
		"archive/increments/99999999999999999999":                  {},
		"000000000000-ffffffffffffffff-000002":                     {},
	} {
		if got, ok := ParseKey(key); got != want || ok != (want != Name{}) {
			t.Errorf("%s: got %+v, %v", key, got, ok)
		}
	}
}

// FuzzDecode gives each input to the decoders as it is, with its checksums made right, and as the content of an object.
func FuzzDecode(f *testing.F) {
	f.Add(must(sampleIncrement().Encode()))
	f.Add(must(samplePart().Encode()))
	f.Add(must(packSections(sampleSections())))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, reseal(incrementEnvelope, input), reseal(partEnvelope, input), withContent(input, len(input))} {
			increment, asIncrement := DecodeIncrement(data)
			if asIncrement == nil {
				wantSections(t, must(DecodeIncrement(must(increment.Encode()))).Sections, increment.Sections)
			}
			part, asPart := DecodePart(data)
			if asPart == nil {
				wantSections(t, must(DecodePart(must(part.Encode()))).Sections, part.Sections)
			}
			for _, err := range []error{asIncrement, asPart} {
				if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewer) {
					t.Errorf("an error of no known kind: %v", err)
				}
			}
		}
	})
}
