package rows

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/formats"
	"github.com/silt/silt/internal/serde"
)

type object = map[string]any

// A fixture is a builder in schema mode, and a registry in which a schema's id is its position. So is the first byte of its GUID.
type fixture struct {
	*testing.T
	*Builder
	schemas []schema.Schema
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t}
	f.start(Decoded, NewSchema(Decoded))
	return f
}

// start makes a new builder from a schema as a table's metadata would hold it.
func (f *fixture) start(mode Mode, s *iceberg.Schema) {
	stored, err := json.Marshal(s)
	f.must(err)
	loaded := new(iceberg.Schema)
	f.must(json.Unmarshal(stored, loaded))
	f.Builder, err = NewBuilder(mode, loaded, func(_ context.Context, name serde.Name) (schema.Schema, int32, error) {
		id := name.ID + int32(name.GUID[0])
		if int(id) >= len(f.schemas) {
			return nil, name.ID, ErrNoSchema
		}
		return f.schemas[id], id, nil
	})
	f.must(err)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) register(format schema.Format, text string) int32 {
	f.Helper()
	s, err := formats.Parse(schema.Source{Format: format, Text: text})
	f.must(err)
	f.schemas = append(f.schemas, s)
	return int32(len(f.schemas) - 1)
}

// record registers an Avro record, whose fields are given as a name, a type, a name and so on.
func (f *fixture) record(fields ...string) int32 {
	f.Helper()
	var list []string
	for i := 0; i < len(fields); i += 2 {
		list = append(list, fmt.Sprintf(`{"name":%q,"type":%s}`, fields[i], fields[i+1]))
	}
	return f.register(schema.Avro, `{"type":"record","name":"R","fields":[`+strings.Join(list, ",")+`]}`)
}

func (f *fixture) add(value []byte) {
	f.Helper()
	f.must(f.Append(f.Context(), &Record{Value: value}))
}

func (f *fixture) encode(id int32, text string) []byte {
	f.Helper()
	payload, err := f.schemas[id].Encode([]byte(text))
	f.must(err)
	return payload
}

func (f *fixture) produce(id int32, text string) {
	f.Helper()
	f.add(schema.Frame(id, f.encode(id, text)))
}

// rows flushes. A row leaves out its nulls. With bySource it is as the writer gave it: fields have their own names, and JSON text is parsed.
func (f *fixture) rows(bySource bool) (rows []object) {
	f.Helper()
	waiting := f.Len()
	for _, batch := range f.Flush() {
		f.must(array.ValidateFull(array.RecordToStructArray(batch.Rows)))
		all := array.RecordToStructArray(f.throughParquet(batch.Rows))
		for i := range all.Len() {
			row := view{bySource: bySource}.of(all, i).(object)
			if row["undecodable"] != nil {
				batch.Undecodable--
			}
			rows = append(rows, row)
		}
		if batch.Undecodable != 0 {
			f.Errorf("the count of undecodable rows is off by %d", batch.Undecodable)
		}
	}
	if len(rows) != waiting || f.Size() != 0 {
		f.Fatalf("got %d rows of %d, and %d bytes are left", len(rows), waiting, f.Size())
	}
	return rows
}

// throughParquet writes rows as a file, and reads them back.
func (f *fixture) throughParquet(rows arrow.RecordBatch) arrow.RecordBatch {
	f.Helper()
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(rows.Schema(), &file, parquet.NewWriterProperties(parquet.WithDictionaryDefault(false)), pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	f.must(err)
	f.must(w.Write(rows))
	f.must(w.Close())
	read, err := pqarrow.ReadTable(f.Context(), bytes.NewReader(file.Bytes()), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	f.must(err)
	columns := make([]arrow.Array, read.NumCols())
	for i := range columns {
		columns[i] = read.Column(i).Data().Chunk(0)
	}
	return array.NewRecordBatch(read.Schema(), columns, read.NumRows())
}

// wantValues flushes, and compares the rows without the column kafka.
func (f *fixture) wantValues(want ...string) {
	f.Helper()
	rows := f.rows(false)
	for _, row := range rows {
		delete(row, "kafka")
	}
	f.wantSame(rows, json.RawMessage("["+strings.Join(want, ",")+"]"))
}

func (f *fixture) wantSame(got, want any) {
	f.Helper()
	if got, want := normal(got), normal(want); !reflect.DeepEqual(got, want) {
		f.Fatalf("\ngot  %v\nwant %v", got, want)
	}
}

// wantUndecodable checks that a row has a value's bytes and a reason, and nothing of the value besides.
func (f *fixture) wantUndecodable(row object, value []byte, reason string) {
	f.Helper()
	kept, _ := row["undecodable"].(object)
	if len(row) != 2 || kept["value"] != base64.StdEncoding.EncodeToString(value) || !strings.Contains(kept["reason"].(string), reason) {
		f.Fatalf("the row is %.300v, and should be undecodable for %q", fmt.Sprint(row), reason)
	}
}

func (f *fixture) wantRefused(id int32, payload []byte, reason string) {
	f.Helper()
	before := f.Schema()
	f.add(schema.Frame(id, payload))
	f.wantUndecodable(f.rows(false)[0], schema.Frame(id, payload), reason)
	if f.Schema() != before {
		f.Error("an undecodable record changed the schema")
	}
}

// wantColumns compares the names and types of the value's columns.
func (f *fixture) wantColumns(want string) {
	f.Helper()
	if got := describeValue(f); got != "{"+want+"}" {
		f.Errorf("\ngot  %s\nwant {%s}", got, want)
	}
}

func describeValue(f *fixture) string {
	return describe(&iceberg.StructType{FieldList: f.Schema().Fields()[2:]})
}

func describe(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		var fields []string
		for _, f := range t.FieldList {
			fields = append(fields, f.Name+" "+describe(f.Type))
		}
		return "{" + strings.Join(fields, ", ") + "}"
	case *iceberg.ListType:
		return "[]" + describe(t.Element)
	case *iceberg.MapType:
		return "map[" + describe(t.KeyType) + "]" + describe(t.ValueType)
	}
	return t.String()
}

// A view reads Arrow's values.
type view struct {
	bySource bool
	form     form
}

func (v view) of(a arrow.Array, i int) any {
	if a.IsNull(i) {
		return nil
	}
	switch a := a.(type) {
	case *array.Struct:
		return v.fields(a, i)
	case *array.Map:
		entries := object{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			entries[a.Keys().ValueStr(int(j))] = v.of(a.Items(), int(j))
		}
		return entries
	case *array.List:
		items := []any{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			items = append(items, v.of(a.ListValues(), int(j)))
		}
		return items
	case *array.Decimal128:
		return new(big.Rat).SetFrac(a.Value(i).BigInt(), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(a.DataType().(*arrow.Decimal128Type).Scale)), nil))
	case *array.Timestamp:
		return time.UnixMicro(int64(a.Value(i))).UTC()
	case *array.Boolean:
		return a.Value(i)
	}
	if v.form == formJSON || v.form == formUnlisted {
		return json.RawMessage(a.ValueStr(i))
	}
	return a.ValueStr(i) // Bytes are in base64.
}

func (v view) fields(a *array.Struct, i int) object {
	fields := object{}
	for n, field := range a.DataType().(*arrow.StructType).Fields() {
		c := column{name: field.Name, source: field.Name}
		if doc, _ := field.Metadata.GetValue("doc"); v.bySource {
			c.readDoc(doc)
		}
		switch value := (view{v.bySource, c.form}).of(a.Field(n), i); {
		case value == nil:
		case c.form == formUnlisted:
			maps.Copy(fields, parse(value).(object))
		default:
			fields[c.source] = value
		}
	}
	return fields
}

// parse returns a value as it comes back from JSON.
func parse(v any) (parsed any) {
	text, err := json.Marshal(v)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err != nil || decoder.Decode(&parsed) != nil {
		panic(fmt.Sprintf("%v is not JSON: %v", v, err))
	}
	return parsed
}

// normal gives each number and time one spelling, quoted or not, and drops the nulls of objects.
func normal(v any) any { return respell(parse(v)) }

func respell(v any) any {
	switch v := v.(type) {
	case object:
		maps.DeleteFunc(v, func(_ string, value any) bool { return value == nil })
		for key, value := range v {
			v[key] = respell(value)
		}
	case []any:
		for i, item := range v {
			v[i] = respell(item)
		}
	case json.Number:
		return respell(string(v))
	case string:
		if n, ok := new(big.Rat).SetString(strings.TrimSuffix(v, "s")); ok { // A duration ends with its unit.
			return n.RatString()
		}
		for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05.999999999", "15:04:05.999999999"} {
			if at, err := time.Parse(layout, v); err == nil {
				return at.Format(time.RFC3339Nano)
			}
		}
	}
	return v
}
