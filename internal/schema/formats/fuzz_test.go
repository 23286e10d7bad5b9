package formats

import (
	"os"
	"testing"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/testkit/avrotest"
)

func FuzzAvro(f *testing.F) {
	f.Add(quoted(`['null','double',{'type':'map','values':{'type':'long','logicalType':'timestamp-millis'}}]`), `"int"`, []byte("\x04\x02\x02a\x02\x00"))
	f.Add(quoted(`{'type':'bytes','logicalType':'decimal','precision':4,'scale':2}`), `"bytes"`, []byte("1.25"))
	for seed := range uint64(8) {
		a, b := avrotest.Pair(seed)
		f.Add(a, b, []byte("{}"))
	}
	fuzz(f, schema.Avro)
}

func FuzzJSONSchema(f *testing.F) {
	f.Add(quoted(`{'properties':{'a':{'$ref':'#'},'b':{'pattern':'^x+'}},'required':['b'],'additionalProperties':false}`),
		quoted(`{'oneOf':[{'enum':[1,null]},{'items':[{'multipleOf':0.5}],'maxItems':2}]}`), []byte(`{"b":"x"}`))
	f.Add(quoted(`{'$schema':'https://json-schema.org/draft/2020-12/schema','$dynamicAnchor':'a','items':{'$dynamicRef':'#a'},'unevaluatedProperties':false}`),
		quoted(`{'if':{'minimum':1},'then':{'not':{'const':2}},'patternProperties':{'a':true}}`), []byte(`[[1]]`))
	fuzz(f, schema.JSON)
}

func FuzzProtobuf(f *testing.F) {
	everything, err := os.ReadFile("../protobuf/testdata/everything.proto")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(everything), string(everything), []byte{4, 0, 4, 10, 1, 'x'})
	f.Add(`syntax = "proto3"; message A { map<string, E> m = 1; oneof o { A a = 2; bytes b = 3; } } enum E { Z = 0; }`,
		`message A { required int32 m = 1; extensions 2; } extend A { repeated A a = 2; }`, []byte("\x00\x12\x02\x0a\x00"))
	f.Add(`import "google/protobuf/any.proto"; message A { optional google.protobuf.Any a = 1; }`, `message A {}`, []byte(`{"a":{"@type":"x/A"}}`))
	fuzz(f, schema.Protobuf)
}

// fuzz takes two schemas, and data that it tries both as a payload and as JSON.
func fuzz(f *testing.F, format schema.Format) {
	f.Helper()
	f.Fuzz(func(t *testing.T, text, otherText string, data []byte) {
		s, err := Parse(schema.Source{Format: format, Text: text})
		if err != nil {
			return
		}
		for _, stored := range []string{s.Text(), s.Normalized()} {
			if again := parsed(t, schema.Source{Format: format, Text: stored}); again.Text() != stored || again.Normalized() != s.Normalized() {
				t.Errorf("%s became %s", stored, again.Text())
			}
		}
		if other, err := Parse(schema.Source{Format: format, Text: otherText}); err == nil && len(s.Reads(other)) > schema.MaxFindings {
			t.Error("there are too many findings")
		}
		_, _ = s.Decode(data)
		if payload, err := s.Encode(data); err == nil {
			if _, err := s.Decode(payload); err != nil {
				t.Errorf("%s was encoded as %x, which cannot be decoded: %v", data, payload, err)
			}
		}
	})
}
