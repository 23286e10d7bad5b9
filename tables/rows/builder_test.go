package rows

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/testkit/golden"
)

func TestRawKeepsEveryPartOfARecord(t *testing.T) {
	f := newFixture(t)
	f.start(Raw, NewSchema(Raw))
	for _, r := range []Record{
		{Partition: 3, Offset: 7, Timestamp: 1500, Key: []byte("k"), Value: []byte("v"), Headers: []Header{{"h", nil}, {"h", []byte{}}, {"\xff", []byte("x")}}},
		{Timestamp: -1, Key: []byte{}, Value: []byte{}},
		{Timestamp: math.MaxInt64},
	} {
		f.must(f.Append(t.Context(), &r))
	}
	f.wantSame(f.rows(false), json.RawMessage(`[
		{"kafka":{"partition":3,"offset":7,"timestamp":"1970-01-01T00:00:01.5Z","key":"aw==",
			"headers":[{"key":"h"},{"key":"h","value":""},{"key":"\uFFFD","value":"eA=="}]},"value":"dg=="},
		{"kafka":{"partition":0,"offset":0,"timestamp":"1969-12-31T23:59:59.999Z","key":"","headers":[]},"value":""},
		{"kafka":{"partition":0,"offset":0,"timestamp":"9999-12-31T23:59:59.999Z","original_timestamp":9223372036854775807,"headers":[]}}]`))
}

func TestTombstonesAndBadRecordsAreRows(t *testing.T) {
	f := newFixture(t)
	id := f.record("a", `"int"`, "b", `{"type":"array","items":"string"}`)
	f.produce(id, `{"a":1,"b":["x"]}`)
	f.add(nil)
	whole := f.encode(id, `{"a":2,"b":["y","z"]}`)
	bad := [][]byte{{}, []byte("text"), schema.Frame(9, nil), schema.Frame(id, whole[:len(whole)-2])}
	for _, value := range bad {
		f.add(value)
	}
	f.produce(id, `{"a":3,"b":["w"]}`)
	rows := f.rows(false)
	if kafka := rows[1]["kafka"].(object); len(rows[1]) != 1 || kafka["schema_id"] != nil {
		t.Errorf("the tombstone is %v", rows[1])
	}
	for i, reason := range []string{"does not begin", "does not begin", "schema 9: the registry has no", `at "b", the payload has 0 bytes left`} {
		f.wantUndecodable(rows[2+i], bad[i], reason)
	}
	f.wantSame([]any{rows[6]["a"], rows[6]["b"], rows[6]["kafka"].(object)["schema_id"]}, json.RawMessage(`[3,["w"],0]`))
}

func TestAnOutageOfTheRegistryIsNotABadRecord(t *testing.T) {
	f := newFixture(t)
	id, outage, working := f.record("a", `"int"`), errors.New("down"), f.lookup
	f.lookup = func(context.Context, serde.Name) (schema.Schema, int32, error) { return nil, 0, outage }
	if err := f.Append(t.Context(), &Record{Value: schema.Frame(id, []byte{2})}); !errors.Is(err, outage) || f.Len() != 0 {
		t.Fatalf("got %v and %d rows", err, f.Len())
	}
	f.lookup = working
	f.produce(id, `{"a":1}`)
	f.wantValues(`{"a":1}`)

	f.wantRefused(id+1, []byte{2}, "no usable schema")
	f.produce(f.record("a", `"long"`), `{"a":1}`)
	f.wantValues(`{"a":1}`)
}

func TestTheTableFollowsItsSchemas(t *testing.T) {
	f := newFixture(t)
	money := `{"type":"bytes","logicalType":"decimal","scale":2,"precision":%d}`
	v1 := f.record("n", `"int"`, "x", `"float"`, "d", fmt.Sprintf(money, 5), "p", `"int"`, "gone", `"string"`)
	v2 := f.record("added", `["null","string"]`, "n", `"long"`, "x", `"double"`, "d", fmt.Sprintf(money, 30), "p", `"double"`)
	const old, current = `{"n":1,"x":1.5,"d":-1.25,"p":2,"gone":"g"}`, `{"added":"a","n":5000000000,"x":0.1,"d":12345678901234567890.12,"p":2.5}`
	f.produce(v1, old)
	first := f.Schema()
	f.produce(v2, current)
	f.produce(v1, old)
	f.wantValues(old, strings.Replace(current, `"p"`, `"p_2"`, 1), old)
	f.wantColumns("n long, x double, d decimal(30, 2), p int, gone string, added string, p_2 double")
	for _, id := range first.FieldIDs() {
		before, _ := first.FindColumnName(id)
		if after, _ := f.Schema().FindColumnName(id); after != before {
			t.Errorf("field %d was %s, and is %s", id, before, after)
		}
	}
	if got := f.Schema().ID; got != first.ID+1 {
		t.Errorf("the schema's id went from %d to %d", first.ID, got)
	}

	clash := f.record("new", `"int"`, "gone", `"long"`)
	f.wantRefused(clash, f.encode(clash, `{"new":1,"gone":2}`), `"gone" a type that does not fit its column, which is string`)
	f.wantRefused(f.record("stray", `"string"`), []byte{0x7f}, "the value needs")
}

func TestNamesKeepTheirColumnsAcrossARestart(t *testing.T) {
	f := newFixture(t)
	f.produce(f.record("kafka", `"int"`, "Undecodable", `"int"`, "id", `"int"`, "ID", `"int"`, "a.b", `"int"`, "_file", `"int"`),
		`{"kafka":1,"Undecodable":2,"id":3,"ID":4,"a.b":5,"_file":6}`)
	f.wantValues(`{"kafka_2":1,"Undecodable_2":2,"id":3,"ID_2":4,"a_b":5,"_file_2":6}`)
	f.start(Decoded, f.Schema())
	f.produce(f.record("a_b", `"int"`, "ID", `"int"`, "kafka", `"int"`), `{"a_b":7,"ID":8,"kafka":9}`)
	f.wantValues(`{"a_b_2":7,"ID_2":8,"kafka_2":9}`)
}

// Tables store these names, ids and docs, and every later version must find its columns by them.
func TestAStoredSchemaKeepsItsMeaning(t *testing.T) {
	f := newFixture(t)
	f.produce(f.record("u", `["int","string"]`, "U", `"int"`), `{"u":1,"U":2}`)
	f.produce(f.register(schema.JSON, `{"properties":{"j":{}}}`), `{}`)
	text, err := json.MarshalIndent(f.Schema(), "", "  ")
	f.must(err)
	stored := new(iceberg.Schema)
	f.must(json.Unmarshal(golden.Check(t, "schema-v1.json", append(text, '\n')), stored))

	f.start(Decoded, stored)
	f.produce(0, `{"u":1,"U":2}`)
	f.produce(1, `{"j":[3],"k":4}`)
	f.wantValues(`{"u":{"int":1},"U_2":2}`, `{"j":"[3]","_extra":"{\"k\":4}"}`)
	f.wantSame(f.Schema().ID, stored.ID)
}

func TestAHeaderCanNameTheSchema(t *testing.T) {
	f := newFixture(t)
	f.record("unused", `"int"`)
	avro := f.record("a", `"int"`)
	proto := f.register(schema.Protobuf, `syntax = "proto3"; message A { string s = 1; } message B { int32 b = 1; }`)
	guid := func(id int32, path ...byte) []byte {
		return append(append([]byte{1, byte(id)}, make([]byte, 15)...), path...)
	}
	add := func(value []byte, names ...[]byte) {
		r := Record{Value: value}
		for _, name := range names {
			r.Headers = append(r.Headers, Header{serde.ValueHeader, name})
		}
		f.must(f.Append(t.Context(), &r))
	}
	add([]byte{2}, guid(9), guid(avro))
	add([]byte{4}, schema.Frame(avro, nil))
	add(schema.Frame(avro, []byte{6}), nil)
	add([]byte{8, 4}, guid(proto, 2, 2))
	add([]byte{}, schema.Frame(proto, []byte{2, 2}))
	add(nil, guid(avro))
	add([]byte{2}, guid(9))
	add([]byte{2}, []byte{1, 2})
	rows := f.rows(false)
	var got [][]any
	for _, row := range rows {
		got = append(got, []any{row["kafka"].(object)["schema_id"], row["a"], row["b"]})
	}
	f.wantSame(got, json.RawMessage(`[[1,1,null],[1,2,null],[1,3,null],[2,null,4],[2,null,0],[null,null,null],[null,null,null],[null,null,null]]`))
	f.wantSame(rows[5]["undecodable"], nil)
	f.wantUndecodable(rows[6], []byte{2}, "schema 09000000-0000")
	f.wantUndecodable(rows[7], []byte{2}, "neither a schema's id nor its GUID")
}

func TestAChangeOfModeAddsColumns(t *testing.T) {
	f := newFixture(t)
	f.start(Decoded, NewSchema(Raw))
	f.produce(f.register(schema.Avro, `"long"`), `5`)
	f.wantValues(`{"value_2":5}`)
	f.start(Raw, f.Schema())
	f.add([]byte("v"))
	f.wantValues(`{"value":"dg=="}`)
}

func TestATableHasOnlySoManyColumns(t *testing.T) {
	f := newFixture(t)
	wide := func(prefix string) int32 {
		var fields []string
		for i := range maxColumns * 2 / 3 {
			fields = append(fields, fmt.Sprint(prefix, i), `"int"`)
		}
		return f.record(fields...)
	}
	zeros := make([]byte, maxColumns*2/3)
	f.add(schema.Frame(wide("a"), zeros))
	if row := f.rows(false)[0]; len(row) != len(zeros)+1 {
		t.Fatalf("the row has %d columns", len(row))
	}
	f.wantRefused(wide("b"), zeros, "more than 2000 columns")
}
