package avro

import (
	"bytes"
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	library "github.com/twmb/avro"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/testkit/avrotest"
)

// A sampler makes random values, each as the library takes it and as a user types it.
type sampler struct {
	*rand.Rand
	left int // Some records hold themselves, and so have no value. This is below zero if the sampler gave up.
}

func (s *sampler) value(t *Type) (native, typed any) {
	if s.left--; s.left < 0 {
		return nil, nil
	}
	natives, typeds := map[string]any{}, map[string]any{}
	switch t.Kind {
	case Record:
		for _, f := range t.Fields {
			natives[f.Name], typeds[f.Name] = s.value(f.Type)
		}
	case Map:
		if s.IntN(3) > 0 { // With a second key, the order of the bytes would be open.
			key := []string{"k", "int", "å"}[s.IntN(3)]
			natives[key], typeds[key] = s.value(t.Element)
		}
	case Union:
		branch := t.Branches[s.IntN(len(t.Branches))]
		if branch.Kind == Null {
			return nil, nil
		}
		natives[branch.label()], typeds[branch.label()] = s.value(branch)
	case Array:
		count := s.IntN(3)
		natives, typeds := make([]any, count), make([]any, count)
		for i := range count {
			natives[i], typeds[i] = s.value(t.Element)
		}
		return natives, typeds
	default:
		return s.scalar(t)
	}
	return natives, typeds
}

func (s *sampler) scalar(t *Type) (native, typed any) {
	at := time.UnixMilli(s.Int64N(1<<43) - 1<<42).UTC()
	switch t.Logical {
	case "date":
		return at.Truncate(day), at.Format(time.DateOnly)
	case "time-millis":
		return at.Sub(at.Truncate(day)), at.Format("15:04:05.000")
	case "timestamp-millis":
		return at, at
	case "local-timestamp-micros":
		return at, at.Format("2006-01-02T15:04:05.000000")
	case logicalDecimal:
		number := new(big.Rat).SetFrac(big.NewInt((s.Int64N(1<<20)-1<<19)>>s.IntN(20)), powerOfTen(t.Scale))
		return number, json.Number(number.FloatString(t.Scale))
	}
	switch t.Kind {
	case Bytes, Fixed:
		raw := make([]byte, max(t.Size, 1))
		text := make([]rune, len(raw))
		for i := range raw {
			raw[i] = byte(s.Uint32())
			text[i] = rune(raw[i])
		}
		return raw, string(text)
	case Enum:
		native = t.Symbols[s.IntN(len(t.Symbols))]
	case String:
		native = []string{"", "P", "NaN", "1970-01-01", "\"日本\n"}[s.IntN(5)]
	default:
		native = map[Kind]any{
			Boolean: s.IntN(2) == 0, Int: int32(s.Uint32()) >> s.IntN(32), Long: int64(s.Uint64()) >> s.IntN(64),
			Float: float32(s.NormFloat64()), Double: s.NormFloat64() * 1e21,
		}[t.Kind]
	}
	return native, native
}

func TestPayloadsAgreeWithALibrarys(t *testing.T) {
	const schemas = 600
	var checked int
	for seed := range uint64(schemas) {
		text, _ := avrotest.Pair(seed)
		ours, err := Parse(schema.Source{Format: schema.Avro, Text: text, Strict: true})
		must(t, err)
		theirs, err := library.Parse(text)
		if err != nil {
			continue // It refuses a few defaults that Java allows.
		}
		for n := range uint64(5) {
			s := sampler{rand.New(rand.NewPCG(seed, n)), 100}
			if native, typed := s.value(ours.root); s.left >= 0 {
				checked++
				want, err := theirs.Encode(native)
				must(t, err)
				wantPayload(t, ours, typed, want)
			}
		}
	}
	t.Logf("%d values checked", checked)
	if checked < 2*schemas {
		t.Error("too few values were checked")
	}
}

// wantPayload checks that a value encodes to the library's payload, and that so does the JSON which that decodes to.
func wantPayload(t *testing.T, s *Schema, value any, want []byte) {
	t.Helper()
	typed, err := json.Marshal(value)
	must(t, err)
	shown, err := s.Decode(want)
	must(t, err)
	for _, text := range [][]byte{typed, shown} {
		if got, err := s.Encode(text); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s\ngot  %x, %v\nwant %x\ntyped %s\nschema %s", text, got, err, want, typed, s.Text())
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
