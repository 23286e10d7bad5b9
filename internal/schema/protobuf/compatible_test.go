package protobuf

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

func findings(reader, writer *Schema) string {
	var found []string
	for _, f := range reader.Reads(writer) {
		found = append(found, f.Path+" "+f.Rule)
	}
	return strings.Join(found, ", ")
}

func TestFindingsNameTheFieldAndTheRule(t *testing.T) {
	extended := func(field string) string { return "extensions 1; extend M { " + field + " a = 1; }" }
	for _, c := range []struct{ writer, reader, want string }{
		{"optional int32 a = 1; optional bool b = 2;", "optional int64 renamed = 1; optional string c = 3;", ""},
		{"optional string a = 1;", "repeated bytes a = 1;", ""},
		{"optional int32 a = 1;", "oneof o { int32 a = 1; int32 b = 2; }", ""},
		{"map<string, int32> a = 1;", "map<string, int64> b = 1;", ""},
		{"optional M a = 1; required int32 b = 2;", "optional M a = 1;", ""},
		{"optional bytes a = 1;", "optional string a = 1;", "M.a FIELD_TYPE_CHANGED"},
		{"optional int32 a = 1;", "optional sint32 a = 1;", "M.a FIELD_TYPE_CHANGED"},
		{"message N {} optional N a = 1;", "message N {} optional M a = 1;", "M.a FIELD_TYPE_CHANGED"},
		{"map<string, int32> a = 1;", "map<string, float> a = 1;", "M.AEntry.value FIELD_TYPE_CHANGED"},
		{"repeated int32 a = 1;", "optional int32 a = 1;", "M.a FIELD_NO_LONGER_REPEATED"},
		{"message N {}", "", "M.N MESSAGE_REMOVED"},
		{"optional int32 a = 1;", "required int32 a = 1;", "M.a REQUIRED_FIELD_ADDED"},
		{"enum E { X = 0; Y = 1; } required E a = 1;", "enum E { X = 0; } required E a = 1;", "M.a REQUIRED_ENUM_VALUE_REMOVED"},
		{"oneof o { int32 a = 1; int32 b = 2; }", "oneof o { int32 a = 1; }", "M.b ONEOF_FIELD_REMOVED"},
		{"optional int32 a = 1; optional int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }", "M.b MULTIPLE_FIELDS_MOVED_TO_ONEOF"},
		{"", "required int32 a = 1;", "M.a REQUIRED_FIELD_ADDED"},
		{extended("optional int32"), extended("optional int64"), ""},
		{extended("optional int32"), extended("optional string"), "M.a FIELD_TYPE_CHANGED"},
		{extended("repeated int32"), "optional int32 a = 1;", "M.a FIELD_NO_LONGER_REPEATED"},
		{"optional float a = 1;", extended("optional int32"), "M.a FIELD_TYPE_CHANGED"},
		{"oneof o { int32 a = 1; int32 b = 2; }", extended("optional int32") + "oneof o { int32 b = 2; }", "M.a ONEOF_FIELD_REMOVED"},
	} {
		wantSame(t, findings(parse(t, "message M {"+c.reader+"}"), parse(t, "message M {"+c.writer+"}")), c.want)
	}
	wantSame(t, findings(parse(t, "package a;"), parse(t, "package b;")), " PACKAGE_CHANGED")

	const importer = proto3 + `import "n.proto"; message M { N n = 1; }`
	wantSame(t, findings(parse(t, importer, "n.proto", proto3+"message N { float x = 1; }"),
		parse(t, importer, "n.proto", proto3+"message N { double x = 1; }")), "N.x FIELD_TYPE_CHANGED")

	const extender, base = `import "n.proto"; message M { optional N n = 1; } extend N { optional %s x = 1; }`, "message N { extensions 1; }"
	wantSame(t, findings(parse(t, fmt.Sprintf(extender, "float"), "n.proto", base),
		parse(t, fmt.Sprintf(extender, "double"), "n.proto", base)), "x FIELD_TYPE_CHANGED")
}

// A sketch is a random file of two messages, Outer and Inner.
type sketch struct {
	proto2 bool
	fields [2][4]struct{ label, kind string }
}

var (
	labels = []string{"absent", "optional", "optional", "repeated", "required", "map", "x", "x", "y"} // The last are oneofs.
	kinds  = strings.Fields("int32 int64 uint32 uint64 bool E sint32 sint64 fixed32 sfixed32 fixed64 sfixed64 float double string bytes string bytes")
)

func (s *sketch) change(random *rand.Rand) {
	message := random.IntN(2)
	field := &s.fields[message][random.IntN(4)]
	if field.label == "" || random.IntN(2) == 0 {
		field.label = labels[random.IntN(len(labels))]
	}
	if field.kind == "" || random.IntN(2) == 0 {
		field.kind = kinds[random.IntN(len(kinds))]
		if message == 0 && random.IntN(4) == 0 {
			field.kind = "Inner"
		}
	}
}

func (s *sketch) String() string {
	text := proto3
	if s.proto2 {
		text = ""
	}
	for m, name := range []string{"Outer", "Inner"} {
		parts := map[string]string{}
		for i, f := range s.fields[m] {
			rest := fmt.Sprintf(" f%d = %d; ", i+1, i+1)
			switch {
			case f.label == "" || f.label == "absent":
			case f.label == "x" || f.label == "y":
				parts[f.label] += f.kind + rest
			case f.label == "map":
				parts[""] += "map<string, " + f.kind + ">" + rest
			case f.label == "required" && !s.proto2:
				parts[""] += f.kind + rest
			default:
				parts[""] += f.label + " " + f.kind + rest
			}
		}
		for _, oneof := range []string{"x", "y"} {
			if parts[oneof] != "" {
				parts[""] += "oneof " + oneof + " { " + parts[oneof] + "} "
			}
		}
		text += "message " + name + " { " + parts[""] + "}\n"
	}
	return text + "enum E { ZERO = 0; ONE = 1; }"
}

// fill sets most fields. Every number is 1, which fits any type, since a narrower type is allowed to cut a larger one.
func fill(random *rand.Rand, m protoreflect.Message) {
	for f := range all(m.Descriptor().Fields()) {
		switch {
		case f.Cardinality() != protoreflect.Required && random.IntN(4) == 0:
		case f.IsMap():
			entries := m.Mutable(f).Map()
			entries.Set(protoreflect.ValueOfString("key").MapKey(), sample(random, f.MapValue()))
		case f.IsList():
			m.Mutable(f).List().Append(sample(random, f))
			m.Mutable(f).List().Append(sample(random, f))
		default:
			m.Set(f, sample(random, f))
		}
	}
}

func sample(random *rand.Rand, f protoreflect.FieldDescriptor) protoreflect.Value {
	if f.Message() != nil {
		m := dynamicpb.NewMessage(f.Message())
		fill(random, m)
		return protoreflect.ValueOfMessage(m)
	}
	return protoreflect.ValueOf(map[string]any{
		"bool": true, "enum": protoreflect.EnumNumber(1), "float": float32(1), "double": 1.0, "string": "text", "bytes": []byte{0xff},
		"int32": int32(1), "sint32": int32(1), "sfixed32": int32(1), "uint32": uint32(1), "fixed32": uint32(1),
		"int64": int64(1), "sint64": int64(1), "sfixed64": int64(1), "uint64": uint64(1), "fixed64": uint64(1),
	}[f.Kind().String()])
}

// contents lists the values of a message, whatever their types, in the fields that another version of it has too.
func contents(m protoreflect.Message, other protoreflect.MessageDescriptor) (text string) {
	for number := range protoreflect.FieldNumber(5) {
		f, twin := m.Descriptor().Fields().ByNumber(number), other.Fields().ByNumber(number)
		if f == nil || twin == nil || !m.Has(f) {
			continue
		}
		values := []protoreflect.Value{m.Get(f)}
		if f.IsList() {
			values = nil
			for value := range all(m.Get(f).List()) {
				values = append(values, value)
			}
		} else if f.IsMap() {
			values[0] = m.Get(f).Map().Get(protoreflect.ValueOfString("key").MapKey())
		}
		for _, value := range values {
			shown := value.Interface()
			switch v := shown.(type) {
			case protoreflect.Message:
				shown = contents(v, other.ParentFile().Messages().ByName("Inner"))
			case []byte:
				shown = string(v)
			case bool:
				shown = map[bool]int{true: 1}[v]
			}
			text += fmt.Sprintf("%d:(%v) ", number, shown)
		}
	}
	return text
}

func TestWhatIsCalledCompatibleReadsTheOthersData(t *testing.T) {
	const seed, pairs = 1, 600
	random := rand.New(rand.NewPCG(seed, 0))
	var accepted, refused int
	for range pairs {
		a := sketch{proto2: random.IntN(2) == 0}
		for range 12 {
			a.change(random)
		}
		b := a
		b.proto2 = a.proto2 != (random.IntN(8) == 0)
		for range 1 + random.IntN(2) {
			b.change(random)
		}
		one, other := parse(t, a.String()), parse(t, b.String())
		for _, p := range [][2]*Schema{{one, other}, {other, one}} {
			if len(p[0].Reads(p[1])) > 0 {
				refused++
			} else if one.Text() != other.Text() {
				accepted++
				wantToRead(t, random, p[0], p[1])
			}
		}
	}
	if accepted < pairs/3 || refused < pairs/3 {
		t.Errorf("%d changes were accepted and %d refused, which tests too little", accepted, refused)
	}
	t.Logf("with seed %d, %d changes were accepted and %d refused", seed, accepted, refused)
}

func wantToRead(t *testing.T, random *rand.Rand, reader, writer *Schema) {
	t.Helper()
	for i := range 10 {
		written, read := dynamicpb.NewMessage(writer.file.Messages().Get(i%2)), dynamicpb.NewMessage(reader.file.Messages().Get(i%2))
		fill(random, written)
		data, err := proto.Marshal(written)
		must(t, err)
		err = proto.Unmarshal(data, read)
		if got, want := contents(read, written.Descriptor()), contents(written, read.Descriptor()); err != nil || got != want {
			t.Fatalf("wrote %q and read %q (%v)\nwriter:\n%s\nreader:\n%s", want, got, err, writer.Text(), reader.Text())
		}
	}
}
