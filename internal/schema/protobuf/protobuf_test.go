package protobuf

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/silt/silt/internal/schema"
)

const proto3 = `syntax = "proto3"; `

// source takes the text of a schema, and then the path and the text of each reference.
func source(text string, imports ...string) schema.Source {
	s := schema.Source{Format: schema.Protobuf, Text: text}
	for ; len(imports) > 0; imports = imports[2:] {
		s.References = append(s.References, schema.Reference{Name: imports[0], Subject: imports[0], Version: 1, Source: new(source(imports[1]))})
	}
	return s
}

func parse(tb testing.TB, text string, imports ...string) *Schema {
	tb.Helper()
	s, err := Parse(source(text, imports...))
	if err != nil {
		tb.Fatalf("%v\n%s", err, text)
	}
	return s
}

func readFile(tb testing.TB, name string) string {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	must(tb, err)
	return string(text)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantSame(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %.300v, want an error with %q", err, part)
	}
}

// altered returns the serialized form of a schema after a change.
func altered(t *testing.T, s *Schema, change func(*descriptorpb.FileDescriptorProto)) string {
	t.Helper()
	file := proto.CloneOf(s.source)
	change(file)
	serialized, err := proto.Marshal(file)
	must(t, err)
	return base64.StdEncoding.EncodeToString(serialized)
}

// Identities are hashes of these texts. If a new version of the printer changes them, stored schemas would be registered again.
func TestTheStoredTextStaysTheSame(t *testing.T) {
	s := parse(t, readFile(t, "everything.proto"))
	wantSame(t, s.Text(), readFile(t, "everything.v1.text"))
	wantSame(t, s.Normalized(), readFile(t, "everything.v1.normalized"))
}

func TestEveryFormOfASchemaHasOneText(t *testing.T) {
	for _, text := range []string{
		readFile(t, "everything.proto"),
		`message A { message B {} optional group G = 2 { required bytes b = 1 [default = "\xff\n"]; } optional double d = 1 [default = -inf];
			extensions 100 to max; } extend A { optional int32 x = 100; }`,
		`edition = "2023"; message A { int32 a = 1 [features.field_presence = IMPLICIT]; A b = 2 [features.message_encoding = DELIMITED]; }`,
		proto3 + `package a.b; option java_package = "j"; option go_package = "g"; option cc_enable_arenas = true; option ruby_package = "r";
			message a { message b {} .a.b.a x = 1; map<int32, b> z = 3; map<int32, b> y = 2; }`,
	} {
		s := parse(t, text)
		renamed := altered(t, s, func(file *descriptorpb.FileDescriptorProto) { file.Name = new("shop/order.proto") })
		for _, form := range []string{s.Text(), s.Serialized(), renamed + "\r\n", "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
			again := parse(t, form)
			wantSame(t, again.Text(), s.Text())
			wantSame(t, again.Serialized(), s.Serialized())
		}
		normalized := parse(t, s.Normalized())
		wantSame(t, normalized.Text(), s.Normalized())
		wantSame(t, normalized.Normalized(), s.Normalized())
		wantSame(t, fmt.Sprint(normalized.indexPaths()), fmt.Sprint(s.indexPaths()))
	}
}

func TestAMapMayBeWrittenAsConfluentWritesIt(t *testing.T) {
	explicit := proto3 + `message A { repeated .A.TagsEntry tags = 1; message B {}
		message TagsEntry { option map_entry = true; string key = 1; B value = 2; } }`
	wantSame(t, parse(t, explicit).Text(), parse(t, proto3+`message A { message B {} map<string, B> tags = 1; }`).Text())
}

func TestNormalizingIgnoresOrderThatMeansNothing(t *testing.T) {
	a := parse(t, proto3+`import "b.proto"; import public "a.proto"; message M { B b = 2; oneof o { A y = 3; E x = 1; } } enum E { Z = 0; Q = 2; P = 1; }`,
		"a.proto", "message A {}", "b.proto", "message B {}")
	b := parse(t, proto3+`import public "a.proto"; import "b.proto"; message M { oneof o { E x = 1; A y = 3; } B b = 2; } enum E { Z = 0; P = 1; Q = 2; }`,
		"a.proto", parse(t, "message A {}").Serialized(), "b.proto", "message B {}")
	wantSame(t, a.Normalized(), b.Text())
	if a.Text() == b.Text() {
		t.Error("the order was lost without normalizing")
	}
}

func TestBadSchemasAreRefused(t *testing.T) {
	onDisk, err := filepath.Abs("testdata/everything.proto")
	must(t, err)
	var fields strings.Builder
	for i := range maxFields + 1 {
		fmt.Fprintf(&fields, "int32 f%d = %d;", i, i+1)
	}
	two := parse(t, proto3+"message A { int32 a = 1; int32 b = 2; }")
	for _, c := range []struct{ text, want string }{
		{" \n", "empty"},
		{"nonsense", "neither the text"},
		{proto3 + "\nmessage A { B b = 1; }", "line 2, column 13"},
		{`import "testdata/everything.proto";`, "no reference has this name"},
		{fmt.Sprintf("import %q;", onDisk), "no reference has this name"},
		{`import "../builtin/confluent/meta.proto";`, "no reference has this name"},
		{strings.Repeat("message A {", 10_000), "levels deep"},
		{"option (a)" + strings.Repeat(".b", 10_000) + " = 1;", "levels deep"},
		{proto3 + "message A {" + fields.String() + "}", "the limit is 2000"},
		{strings.Repeat(" ", schema.MaxTextBytes) + "message A {}", "the limit is"},
		{altered(t, two, func(f *descriptorpb.FileDescriptorProto) { f.MessageType[0].Field[1].Number = new(int32(1)) }), "conflicting fields"},
		{altered(t, two, func(f *descriptorpb.FileDescriptorProto) { f.MessageType[0].Name = new("A {} message B") }), "invalid"},
	} {
		_, err := Parse(source(c.text))
		wantError(t, err, c.want)
	}
}

func TestRecordsNameTheirMessage(t *testing.T) {
	s := parse(t, readFile(t, "everything.proto"))
	for _, c := range []struct {
		message, json string
		start         []byte
	}{
		{"", `{"lines":{"a":{"count":"-5","sku":"x"}},"id":"1","placed_at":"2026-01-02T03:04:05Z","states":["PAID"]}`, []byte{0}},
		{"Order.Line", `{"count":"9007199254740993","sku":""}`, []byte{4, 0, 0}},
		{"shop.Order.Note", `{"text":"hi"}`, []byte{4, 0, 4}},
	} {
		payload, err := s.EncodeMessage(c.message, []byte(c.json))
		must(t, err)
		if !bytes.HasPrefix(payload, c.start) {
			t.Errorf("%q starts % x, want % x", c.message, payload, c.start)
		}
		json, err := s.Decode(payload)
		must(t, err)
		wantSame(t, string(json), c.json)
	}
	_, err := s.EncodeMessage("Nothing", []byte("{}"))
	wantError(t, err, "only shop.Order, shop.Order.Line, shop.Order.Note")
	_, err = s.Encode([]byte(`{"colour": 1}`))
	wantError(t, err, `"colour"`)
}

func TestRecordsOfTheJavaScriptClientsAreRead(t *testing.T) {
	s := parse(t, proto3+"message A { string a = 1; map<int32, int32> m = 2; message B { string b = 1; } }")
	for payload, want := range map[string]string{
		"\x0a\x01x":             `{"a":"x","m":{}}`, // There is no index path.
		"":                      `{"a":"","m":{}}`,
		"\x04\x00\x00\x0a\x01x": `{"b":"x"}`, // The path does not count the map's entry.
	} {
		json, err := s.Decode([]byte(payload))
		must(t, err)
		wantSame(t, string(json), want)
	}
}

func TestBadRecordsAreRefused(t *testing.T) {
	s := parse(t, proto3+`import "google/protobuf/any.proto"; message A { google.protobuf.Any any = 1; }`)
	field := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	var deep []byte
	for range maxDepth {
		deep = field(1, append(field(1, []byte("x/A")), field(2, deep)...))
	}
	for payload, want := range map[string]string{
		"\x02\x02": "index path", "\x01": "index path", "\x04\x00": "index path", "\x00\x0a\x05": "not a A", "\x00" + string(deep): "levels deep",
	} {
		_, err := s.Decode([]byte(payload))
		wantError(t, err, want)
	}
	_, err := parse(t, proto3+"package google.protobuf; message Timestamp {}").Decode([]byte{0})
	wantError(t, err, "cannot handle")
}

func TestASmallRecordCannotBecomeHugeJSON(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	s := parse(t, proto3+"message A { repeated A list = 1; int32 f"+long+" = 2; repeated E e = 3; map<int32, E> m = 4; E one = 5; }"+
		"enum E { Z = 0; V"+long+" = 1; }")
	decode := func(field string) ([]byte, error) { return s.Decode([]byte("\x00" + strings.Repeat(field, 100))) }
	json, err := decode("\x0a\x00")
	if want := `{"list":[` + strings.Repeat("{},", 99) + "{}]}"; err != nil || string(json) != want {
		t.Errorf("empty messages became %d bytes: %v", len(json), err)
	}
	for _, field := range []string{"\x0a\x02\x10\x01", "\x18\x01", "\x0a\x04\x22\x02\x10\x01", "\x0a\x02\x28\x01"} {
		_, err := decode(field)
		wantError(t, err, "too many steps")
	}
}

func TestRecordsHaveExtensionsAndNeedRequiredFields(t *testing.T) {
	s := parse(t, "package p; message A { required int32 id = 1; extensions 2; } extend A { optional string note = 2; }")
	const value, record = `{"id":1,"[p.note]":"x"}`, "\x00\x12\x01x\x08\x01"
	payload, err := s.Encode([]byte(value))
	must(t, err)
	for _, payload := range [][]byte{payload, []byte(record)} {
		json, err := s.Decode(payload)
		must(t, err)
		wantSame(t, string(json), value)
	}
	_, err = s.Encode([]byte(`{}`))
	wantError(t, err, "p.A.id")
	_, err = s.Decode([]byte{0})
	wantError(t, err, "p.A.id")
}
