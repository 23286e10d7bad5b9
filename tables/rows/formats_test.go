package rows

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/protobuf"
)

// A sample is a field, with its column's type and some of its values.
type sample struct {
	name, declaration, column string
	values                    []string
}

// checkSamples writes random choices of the values, mixed with damaged payloads, and compares the rows with what the registry decodes.
func checkSamples(f *fixture, id int32, samples []sample) {
	random := rand.New(rand.NewPCG(1, 2))
	var payloads [][]byte
	for range 300 {
		var members []string
		for _, s := range samples {
			if i := random.IntN(len(s.values) + 1); i < len(s.values) {
				members = append(members, fmt.Sprintf("%q:%s", s.name, s.values[i]))
			}
		}
		payload := f.encode(id, "{"+strings.Join(members, ",")+"}")
		payloads = append(payloads, payload, damage(random, payload))
	}
	for _, payload := range payloads {
		f.add(schema.Frame(id, payload))
	}
	for i, row := range f.rows(true) {
		want, err := f.schemas[id].Decode(payloads[i])
		if i%2 == 0 {
			f.must(err)
			delete(row, "kafka")
			f.wantSame(row, json.RawMessage(want))
		} else if row["undecodable"] != nil || err != nil && strings.Contains(err.Error(), "not JSON") {
			f.wantUndecodable(row, schema.Frame(id, payloads[i]), "")
		}
	}
}

func columnsOf(samples []sample) string {
	var columns []string
	for _, s := range samples {
		if s.column != "" {
			columns = append(columns, s.name+" "+s.column)
		}
	}
	return strings.Join(columns, ", ")
}

const protoPreamble = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
	import "google/protobuf/struct.proto"; import "google/protobuf/wrappers.proto";`

func TestProtobufRowsAgreeWithTheRegistry(t *testing.T) {
	t.Parallel()
	samples := []sample{
		{"a", "sint32", "int", []string{"-2147483648", "7"}},
		{"b", "optional int64", "long", []string{"0", `"-9223372036854775808"`}},
		{"c", "fixed32", "long", []string{"4294967295"}},
		{"d", "uint64", "decimal(20, 0)", []string{`"18446744073709551615"`}},
		{"e", "float", "float", []string{"0.1"}},
		{"f", "repeated double", "[]double", []string{"[0.1,-1e300]"}},
		{"g", "bool", "boolean", []string{"true"}},
		{"h", "string", "string", []string{`"日本"`}},
		{"i", "bytes", "binary", []string{`"/wA="`}},
		{"j", "E", "string", []string{`"Y"`, "9"}},
		{"k", "map<int32, Inner>", "map[int]{s string, n []long}", []string{`{"1":{},"-2":{"s":"x","n":[1,2]}}`}},
		{"l", "repeated Inner", "[]{s string, n []long}", []string{`[{"s":""},{"n":[3]}]`}},
		{"m", "M", "string", []string{`{"a":1,"m":{"h":"deep"}}`}},
		{"n", "google.protobuf.Timestamp", "timestamptz", []string{`"1969-12-31T23:59:59.000001Z"`, `"1970-01-01T00:00:00Z"`}},
		{"o", "google.protobuf.Duration", "decimal(28, 9)", []string{`"-1.000000001s"`, `"315576000000s"`}},
		{"p", "google.protobuf.Struct", "string", []string{`{"x":[1,null,{"y":true}]}`}},
		{"q", "google.protobuf.Int32Value", "int", []string{"0", "5"}},
	}
	text := protoPreamble + "message M {"
	for i, s := range samples {
		text += fmt.Sprintf("%s %s = %d;", s.declaration, s.name, i+1)
	}
	f := newFixture(t)
	checkSamples(f, f.register(schema.Protobuf, text+"} enum E { X = 0; Y = 1; } message Inner { oneof o { string s = 1; } repeated int64 n = 2; }"), samples)
	if columns := columnsOf(samples); !strings.HasPrefix(describeValue(f), "{"+columns) { // A damaged index path can name Inner, which adds its own.
		f.wantColumns(columns)
	}
}

func TestProtobufKeepsWhatColumnsCannotHold(t *testing.T) {
	f := newFixture(t)
	id := f.register(schema.Protobuf, protoPreamble+`message A { google.protobuf.Timestamp at = 1; repeated B b = 2; } message B { int32 n = 1; }`)
	second, err := f.schemas[id].(*protobuf.Schema).EncodeMessage("B", []byte(`{"n":4}`))
	f.must(err)
	unknownInB := []byte{0, 0x12, 2, 0x10, 1}
	payloads := [][]byte{f.encode(id, `{"at":"2030-01-01T00:00:00.000000001Z"}`), unknownInB, second}
	for _, payload := range payloads {
		f.add(schema.Frame(id, payload))
	}
	rows := f.rows(false)
	for i, want := range []any{schema.Frame(id, payloads[0]), schema.Frame(id, payloads[1]), nil} {
		f.wantSame(rows[i]["kafka"].(object)["original"], want)
	}
	f.wantSame([]any{rows[0]["at"], rows[2]["n"]}, []any{"2030-01-01T00:00:00Z", 4})
	f.wantRefused(id, make([]byte, maxProtobufBytes+1), "the limit for Protobuf")
	f.wantRefused(f.register(schema.Protobuf, `syntax = "proto2"; message A { optional string s = 1; }`), []byte{0, 0x0a, 1, 0xff}, "UTF-8")
	f.wantRefused(f.register(schema.Protobuf, `syntax = "proto3"; package google.protobuf; message Timestamp {}`), []byte{0}, "cannot handle")
}

func TestJSONRowsAgreeWithTheRegistry(t *testing.T) {
	t.Parallel()
	samples := []sample{
		{"a", `{"type":"integer"}`, "long", []string{"-9223372036854775808", "1.0", "12e2", "0.0"}},
		{"b", `{"type":["number","null"]}`, "double", []string{"0.1", "-1E300", "null"}},
		{"c", `{"oneOf":[{"type":"null"},{"type":"boolean"}]}`, "boolean", []string{"true", "false", "null"}},
		{"d", `{"enum":["x","\"日本\n"]}`, "string", []string{`"x"`, `"\"日本\n"`}},
		{"e", `{"type":["string","integer"]}`, "string", []string{`"x"`, "1"}},
		{"f", `{"type":"array","items":{"$ref":"#/definitions/p"}}`, "[]{x long, _extra string}", []string{`[]`, `[{"x":1},{"y":[2],"_extra":3}]`}},
		{"g", `{"type":"object","additionalProperties":{"type":"integer"}}`, "map[string]long", []string{`{}`, `{"k":1,"K":2}`}},
		{"h", `{"allOf":[{"$ref":"#/definitions/p"},{"properties":{"z":{"type":"string"}}}]}`, "{x long, z string, _extra string}", []string{`{"z":"z","x":2}`}},
		{"i", `{"$ref":"#"}`, "string", []string{`{"i":{"a":1}}`}},
		{"j", `{"type":"array","items":[{"type":"integer"},{"type":"string"}]}`, "[]string", []string{`[1,"x"]`}},
		{"k", `{"type":"object"}`, "string", []string{`{"any":[true]}`}},
		{name: "unlisted", values: []string{`{"deep":[1,2]}`, `"x"`}},
	}
	var properties []string
	for _, s := range samples[:len(samples)-1] {
		properties = append(properties, fmt.Sprintf("%q:%s", s.name, s.declaration))
	}
	f := newFixture(t)
	const text = `{"type":"object","properties":{%s},"definitions":{"p":{"type":"object","properties":{"x":{"type":"integer"}}}}}`
	checkSamples(f, f.register(schema.JSON, fmt.Sprintf(text, strings.Join(properties, ","))), samples)
	f.wantColumns(columnsOf(samples) + ", _extra string")
}

func TestJSONLosesNothingSilently(t *testing.T) {
	f := newFixture(t)
	id := f.register(schema.JSON, `{"properties":{"n":{"type":"integer"},"x":{"type":"number"}},"additionalProperties":false}`)
	for payload, partial := range map[string]bool{
		`{"other":1}`: true, `{"x":9007199254740993}`: true, `{"x":1e-999}`: true, "\uFEFF { \"x\": 1.50 }\r\n": false,
	} {
		f.add(schema.Frame(id, []byte(payload)))
		if row := f.rows(false)[0]; (row["kafka"].(object)["original"] != nil) != partial || row["undecodable"] != nil {
			t.Errorf("%s became %v", payload, row)
		}
	}
	for payload, reason := range map[string]string{
		`{"n":"1"}`: `at "n", "1" is not of the type`, `{"n":1.5}`: "not an integer", `{"n":9223372036854775808}`: "not an integer",
		`{"n":1e999999999}`: "not an integer", `{"n":1e-999999999}`: "not an integer", `{"x":1e999}`: "too large",
		`{"n":1,"n":2}`: "not JSON", `{} {}`: "more text", ``: "not JSON", `[]`: "not of the type",
	} {
		f.wantRefused(id, []byte(payload), reason)
	}
	f.wantRefused(id, append([]byte(`{"other":`), bytes.Repeat([]byte("["), 100_000)...), "not JSON")
}
