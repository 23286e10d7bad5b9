package rows

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/avro"
	"github.com/silt/silt/internal/testkit/avrotest"
)

// An avroSampler writes a random payload, and asks the registry's decoder what each of its simple values is.
type avroSampler struct {
	*rand.Rand
	payload []byte
	left    int // Some records hold themselves, and so have no value. This is below zero if the sampler gave up.
}

func (s *avroSampler) long(n int64) int64 {
	s.payload = binary.AppendVarint(s.payload, n)
	return n
}

func (s *avroSampler) text(text string) string {
	s.long(int64(len(text)))
	s.payload = append(s.payload, text...)
	return text
}

func (s *avroSampler) value(t *avro.Type, within []*avro.Type) any {
	if s.left--; s.left < 0 {
		return nil
	}
	start, inner := len(s.payload), append(slices.Clip(within), t)
	var want any
	switch t.Kind {
	case avro.Union:
		branch := t.Branches[s.long(s.Int64N(int64(len(t.Branches))))]
		want = s.value(branch, within)
		others := slices.ContainsFunc(t.Branches, func(b *avro.Type) bool { return b != branch && b.Kind != avro.Null })
		if others && branch.Kind != avro.Null {
			return object{branchName(t, branch): want}
		}
		return want
	case avro.Record:
		fields := object{}
		for _, f := range t.Fields {
			fields[f.Name] = s.value(f.Type, inner)
		}
		want = fields
	case avro.Array, avro.Map:
		want = s.collection(t, inner)
	default:
		want = s.scalar(t)
	}
	if want == nil || slices.Contains(within, t) {
		decoded, _, _ := t.DecodeFirst(s.payload[start:])
		return json.RawMessage(decoded)
	}
	return want
}

func (s *avroSampler) collection(t *avro.Type, within []*avro.Type) any {
	items, entries := []any{}, object{}
	for i := range s.IntN(3) {
		if s.long([]int64{1, -1}[s.IntN(2)]) < 0 {
			s.long(0) // The size of the block, which no decoder here uses.
		}
		if t.Kind == avro.Map {
			key := s.text(fmt.Sprint("k", i))
			entries[key] = s.value(t.Element, within)
		} else {
			items = append(items, s.value(t.Element, within))
		}
	}
	s.long(0)
	if t.Kind == avro.Map {
		return entries
	}
	return items
}

// scalar returns nil unless the value is text or bytes, which the registry spells in its own way.
func (s *avroSampler) scalar(t *avro.Type) any {
	switch quarters := float64(s.IntN(4000)-2000) / 4; {
	case t.Logical == "decimal":
		s.text(string(binary.BigEndian.AppendUint16(nil, uint16(s.Uint32()))))
	case t.Logical == "date", t.Logical == "time-millis":
		s.long(s.Int64N(1 << 20))
	case t.Kind == avro.Int:
		s.long(int64(s.Int32()) - 1<<30)
	case t.Kind == avro.Long:
		s.long(s.Int64N(1<<44) - 1<<43)
	case t.Kind == avro.Boolean:
		s.payload = append(s.payload, byte(s.IntN(2)))
	case t.Kind == avro.Float:
		s.payload = binary.LittleEndian.AppendUint32(s.payload, math.Float32bits(float32(quarters)))
	case t.Kind == avro.Double:
		s.payload = binary.LittleEndian.AppendUint64(s.payload, math.Float64bits(quarters))
	case t.Kind == avro.Enum:
		s.long(s.Int64N(int64(len(t.Symbols))))
	case t.Kind == avro.Bytes:
		return []byte(s.text("\xff\x00"[s.IntN(3):]))
	case t.Kind == avro.Fixed:
		s.payload = append(s.payload, "\xfe\x01"[:t.Size]...)
		return []byte("\xfe\x01"[:t.Size])
	case t.Kind == avro.String:
		return s.text([]string{"", "P", "\"日本\n"}[s.IntN(3)])
	}
	return nil
}

// Each table gets the records of two related schemas, mixed with damaged ones, and is restarted half way.
func TestAvroRowsAgreeWithTheRegistry(t *testing.T) {
	t.Parallel()
	var checked int
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
			a, b := avrotest.Pair(seed)
			f.register(schema.Avro, a)
			f.register(schema.Avro, b)
			for range 2 {
				checked += checkAvroBatch(f, random)
				f.start(Decoded, f.Schema())
			}
		})
	}
	if checked < 1000 {
		t.Errorf("only %d rows were checked", checked)
	}
}

func checkAvroBatch(f *fixture, random *rand.Rand) (checked int) {
	var checks []func(row object)
	compatible := len(f.schemas[0].Reads(f.schemas[1])) == 0 || len(f.schemas[1].Reads(f.schemas[0])) == 0
	for range 6 {
		id := random.Int32N(2)
		s := avroSampler{Rand: random, left: 60}
		want := s.value(f.schemas[id].(*avro.Schema).Type(), nil)
		if s.left < 0 {
			continue
		}
		f.add(schema.Frame(id, s.payload))
		checks = append(checks, func(row object) {
			if row["undecodable"] != nil && !compatible {
				f.wantUndecodable(row, schema.Frame(id, s.payload), "does not fit its column")
				return
			}
			delete(row, "kafka")
			if !binaryTakesText(f) {
				f.wantSame(row, want)
				checked++
			}
		})
		damaged := damage(random, s.payload)
		if _, err := f.schemas[id].Decode(damaged); err != nil {
			f.add(schema.Frame(id, damaged))
			checks = append(checks, func(row object) { f.wantUndecodable(row, schema.Frame(id, damaged), "") })
		}
	}
	for i, row := range f.rows(true) {
		checks[i](row)
	}
	return checked
}

// binaryTakesText reports whether a string goes to a column of bytes, where a view would show it in base64.
func binaryTakesText(f *fixture) bool {
	var search func(*shape) bool
	search = func(s *shape) bool {
		return s.kind == kindString && s.into != nil && s.into.kind == kindBinary || slices.ContainsFunc(s.parts, search)
	}
	for _, w := range f.writers {
		if p, err := w.writer(nil); err == nil && search(p.value) {
			return true
		}
	}
	return false
}

// damage cuts a payload short, or changes or adds one byte.
func damage(random *rand.Rand, payload []byte) []byte {
	at := random.IntN(len(payload) + 1)
	if random.IntN(2) == 0 {
		return payload[:at]
	}
	return slices.Concat(payload[:at], []byte{byte(random.Uint32())}, payload[min(at+1, len(payload)):])
}

func logical(kind, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, kind, name)
}

func TestAvroTypes(t *testing.T) {
	for _, c := range []struct {
		avro, column, value, want string
		partial                   bool
	}{
		{avro: logical("long", "time-micros"), column: "time", value: `"23:59:59.999999"`},
		{avro: logical("long", "timestamp-micros"), column: "timestamptz", value: `"1969-01-01T00:00:00.000001Z"`},
		{avro: logical("long", "local-timestamp-millis"), column: "timestamp", value: `"2030-01-01T00:00:00.001"`},
		{logical("long", "timestamp-nanos"), "timestamptz", `-1`, `"1969-12-31T23:59:59.999999Z"`, true},
		{logical("long", "timestamp-millis"), "timestamptz", `9223372036854775807`, `"9999-12-31T23:59:59.999999Z"`, true},
		{avro: `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, column: "string", value: `"123e4567-e89b-12d3-a456-426614174000"`},
		{avro: `{"type":"fixed","name":"D","size":20,"logicalType":"decimal","precision":38}`, column: "decimal(38, 0)", value: "-" + strings.Repeat("9", 38)},
		{avro: `{"type":"bytes","logicalType":"decimal","precision":50,"scale":1}`, column: "string", value: strings.Repeat("9", 49) + ".5"},
		{avro: `{"type":"record","name":"E","fields":[]}`, column: "{_empty boolean}", value: `{}`},
		{`["null","int",{"type":"enum","name":"x.E","symbols":["A"]}]`, "{int int, E string}", `"A"`, `{"E":"A"}`, false},
		{`["null","R"]`, "string", `{"a":null}`, `"{\"a\":null}"`, false},
	} {
		f := newFixture(t)
		id := f.record("a", c.avro)
		f.produce(id, `{"a":`+c.value+`}`)
		f.wantColumns("a " + c.column)
		row := f.rows(false)[0]
		if c.want == "" {
			c.want = c.value
		}
		f.wantSame(row["a"], json.RawMessage(c.want))
		if original := row["kafka"].(object)["original"]; (original != nil) != c.partial {
			t.Errorf("%s: the original is %v", c.avro, original)
		}
	}
}

func TestAColumnOfBytesTakesStrings(t *testing.T) {
	f := newFixture(t)
	f.produce(f.record("a", `"bytes"`), `{"a":"v"}`)
	f.produce(f.record("a", `"string"`), `{"a":"v"}`)
	f.wantValues(`{"a":"dg=="}`, `{"a":"dg=="}`)
}

func TestHostileAvroIsBounded(t *testing.T) {
	f := newFixture(t)
	endless := binary.AppendVarint(nil, math.MaxInt64)
	f.wantRefused(f.record("a", `{"type":"array","items":"null"}`), endless, "too large")
	long := fmt.Sprintf(`{"type":"array","items":{"type":"enum","name":"E","symbols":[%q]}}`, strings.Repeat("A", 100_000))
	f.wantRefused(f.record("a", long), append(endless, make([]byte, 1000)...), "too large")
	f.wantRefused(f.record("a", `"R"`), nil, "deep")
	f.wantRefused(f.record("a", `{"type":"map","values":"int"}`), []byte{4, 2, 'k', 0, 2, 'k', 0, 0}, "a key twice")
	f.wantRefused(f.record("a", `{"type":"bytes","logicalType":"decimal","precision":2}`), []byte{2, 100}, "more than 2 digits")
	f.wantRefused(f.record("a", logical("int", "time-millis")), []byte{1}, "not a time of day")

	doubling := `{"type":"record","name":"T0","fields":[]}`
	for i := range 40 {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":"T%d"}]}`, i+1, doubling, i)
	}
	f.wantRefused(f.register(schema.Avro, doubling), nil, "too many steps")
}
