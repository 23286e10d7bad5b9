package formats

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/testkit/golden"
)

// quoted makes JSON of a text with single quotes.
func quoted(text string) string { return strings.ReplaceAll(text, "'", `"`) }

func sourceOf(format schema.Format, text string, references ...schema.Reference) schema.Source {
	return schema.Source{Format: format, Text: quoted(text), References: references, Strict: true}
}

func referenceTo(name string, source schema.Source) schema.Reference {
	return schema.Reference{Name: name, Subject: name + "-subject", Version: 1, Source: &source}
}

func parsed(t *testing.T, source schema.Source) schema.Schema {
	t.Helper()
	s, err := Parse(source)
	if err != nil {
		t.Fatalf("%.300s: %v", source.Text, err)
	}
	return s
}

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestStoredTextsNeverChange(t *testing.T) {
	var got []byte
	for _, source := range []schema.Source{
		sourceOf(schema.Avro, "\uFEFF{ 'type': 'long' }\r\n"),
		sourceOf(schema.Avro, `{'z':{'b':1.50,'a':'\u00e9<\n'},'a':1,'aliases':['Y','X'],'fields':[
			{'type':['null','R'],'default':null,'name':'next','order':'ascending','doc':'d'},
			{'name':'e','aliases':['f'],'order':'ignore','type':{'symbols':['B','A'],'default':'A','type':'enum','name':'E','namespace':''}},
			{'name':'m','type':{'values':{'items':'o.F','type':'array'},'type':'map'},'default':{'y':[],'x':[]}},
			{'name':'d','type':{'scale':1,'precision':3,'logicalType':'decimal','size':2,'type':'fixed','name':'D'}}],'name':'n.R','type':'record'}`,
			referenceTo("o.F", sourceOf(schema.Avro, `{'type':'fixed','name':'o.F','size':1}`)), referenceTo("a", sourceOf(schema.Avro, `'int'`))),
		sourceOf(schema.JSON, `{'required':['b','a'], 'properties':{'b':{'$ref':'b.json'},'a':{'maximum':1e2}}}`, referenceTo("b.json", sourceOf(schema.JSON, `true`))),
	} {
		s := parsed(t, source)
		got = fmt.Appendf(got, "%s\n%s\n", s.Text(), s.Normalized())
		for _, source.Text = range []string{s.Text(), s.Normalized()} {
			if again := parsed(t, source); again.Text() != source.Text || again.Normalized() != s.Normalized() {
				t.Errorf("%s became %s", source.Text, again.Text())
			}
		}
	}
	golden.Check(t, "avro-json-texts-v1.txt", got)
}

func TestAvroValuesEncodeAndComeBack(t *testing.T) {
	const record = `{'type':'record','name':'R','fields':[{'name':'a','type':'int','default':1},{'name':'b','type':['null','string']}]}`
	for _, c := range []struct{ schema, typed, payload, shown string }{
		{record, `{}`, "0200", `{'a':1,'b':null}`},
		{record, `{'b':{'string':'x'},'a':-2.0}`, "03020278", `{'a':-2,'b':'x'}`},
		{`{'type':'record','name':'R','fields':[{'name':'a','type':'float','default':'1.5'}]}`, `{}`, "0000c03f", `{'a':1.5}`},
		{`'long'`, fmt.Sprint(int64(math.MinInt64)), "ffffffffffffffffff01", ""},
		{`['int','long']`, `{'long':1}`, "0202", ""},
		{`['double','int']`, `1`, "0202", ""},
		{`['float','double']`, `1.5`, "000000c03f", ""},
		{`'float'`, `'-Infinity'`, "000080ff", ""},
		{`['bytes','string']`, `{'bytes':'ÿ'}`, "0002ff", ""},
		{`['string',{'type':'map','values':'string'}]`, `{'map':{'string':'x'}}`, "02020c737472696e67027800", ""},
		{`{'type':'array','items':'boolean'}`, `[true,false]`, "04010000", ""},
		{`{'type':'int','logicalType':'date'}`, `'1969-12-31'`, "01", ""},
		{`{'type':'int','logicalType':'time-millis'}`, `1`, "02", `'00:00:00.001'`},
		{`{'type':'long','logicalType':'timestamp-millis'}`, `'1970-01-01 01:00:00.001+01:00'`, "02", `'1970-01-01T00:00:00.001Z'`},
		{`{'type':'long','logicalType':'timestamp-millis'}`, fmt.Sprint(int64(math.MaxInt64)), "feffffffffffffffff01", ""},
		{`{'type':'bytes','logicalType':'decimal','precision':4,'scale':2}`, `'-1.28'`, "0280", `-1.28`},
		{`{'type':'fixed','name':'F','size':3,'logicalType':'decimal','precision':4,'scale':2}`, `-0.01`, "ffffff", ""},
	} {
		s := parsed(t, sourceOf(schema.Avro, c.schema))
		payload, err := s.Encode([]byte(quoted(c.typed)))
		if err != nil || fmt.Sprintf("%x", payload) != c.payload {
			t.Errorf("%s as %s: got %x, %v; want %s", c.typed, c.schema, payload, err, c.payload)
		}
		if c.shown == "" {
			c.shown = c.typed
		}
		if shown, err := s.Decode(payload); err != nil || string(shown) != quoted(c.shown) {
			t.Errorf("%s as %s: got %s, %v; want %s", c.payload, c.schema, shown, err, c.shown)
		}
		for cut := range payload {
			if _, err := s.Decode(payload[:cut]); err == nil {
				t.Errorf("%x was decoded as %s", payload[:cut], c.schema)
			}
		}
	}
	_, err := parsed(t, sourceOf(schema.Avro, record)).Encode([]byte(`{"c":1}`))
	wantRefusal(t, err, `at "c", record "R" has no such field`)
}

// doubling returns an Avro record that stands for 2^40 empty ones.
func doubling(fieldExtra string) string {
	text := `{'type':'record','name':'R0','fields':[]}`
	for i := range 40 {
		text = fmt.Sprintf(`{'type':'record','name':'R%d','fields':[{'name':'a','type':%s%s},{'name':'b','type':'R%d'%[3]s}]}`, i+1, text, fieldExtra, i)
	}
	return text
}

func TestBadSchemasAreRefused(t *testing.T) {
	for part, source := range map[string]schema.Source{
		"the limit is":                 sourceOf(schema.Avro, strings.Repeat(" ", schema.MaxTextBytes+1)),
		"levels deep":                  sourceOf(schema.JSON, strings.Repeat("[", 100_000)),
		"more than 256 references":     sourceOf(schema.Avro, `'int'`, make([]schema.Reference, 257)...),
		"too many steps":               sourceOf(schema.Avro, doubling(`,'default':{}`)),
		`at "a", the default is not`:   sourceOf(schema.Avro, `{'type':'record','name':'R','fields':[{'name':'a','type':'int','default':'x'}]}`),
		"is not defined":               sourceOf(schema.Avro, `'Missing'`),
		`hidden here by "n.A"`:         sourceOf(schema.Avro, `[{'type':'fixed','name':'A','size':1},{'type':'record','name':'n.A','fields':[{'name':'a','type':'.A'}]}]`),
		"exponent":                     sourceOf(schema.JSON, `{'minimum':1e999999999}`),
		"refers to itself":             sourceOf(schema.JSON, `{'allOf':[{'$ref':'#'}]}`),
		"no file or URL is ever":       sourceOf(schema.JSON, `{'$ref':'file://`+t.TempDir()+`/a.json'}`),
		"not a valid JSON Schema: at ": sourceOf(schema.JSON, `{'type':'text'}`),
	} {
		_, err := Parse(source)
		wantRefusal(t, err, part)
	}
}

func TestWorkOnAValueIsBounded(t *testing.T) {
	huge := parsed(t, sourceOf(schema.Avro, doubling("")))
	_, err := huge.Decode(nil)
	wantRefusal(t, err, "too many steps")
	objects := parsed(t, sourceOf(schema.Avro, `{'type':'array','items':{'type':'record','name':'R','fields':[{'name':'a','type':'null'}]}}`))
	_, err = objects.Decode(append(binary.AppendVarint(nil, 20_000), 0))
	wantRefusal(t, err, "too many steps")
	if found := huge.Reads(huge); len(found) > 0 {
		t.Error(found)
	}
	_, err = parsed(t, sourceOf(schema.Avro, `{'type':'record','name':'R','fields':[{'name':'a','type':'R'}]}`)).Decode(nil)
	wantRefusal(t, err, "levels deep")
	_, err = parsed(t, sourceOf(schema.JSON, `{'allOf':[{'items':{'$ref':'#'}},{'items':{'$ref':'#'}}]}`)).
		Encode([]byte(strings.Repeat("[", 60) + strings.Repeat("]", 60)))
	wantRefusal(t, err, "too many steps")
}

func TestJSONSchemaFollowsItsReferences(t *testing.T) {
	withZip := func(kind string) schema.Schema {
		return parsed(t, sourceOf(schema.JSON, `{'$id':'https://example.com/s/user.json','properties':{'home':{'$ref':'address.json'}}}`,
			referenceTo("address.json", sourceOf(schema.JSON, `{'properties':{'zip':{'type':'`+kind+`'}}}`))))
	}
	if payload, err := withZip("integer").Encode([]byte(`{"home": {"zip": 1}}`)); err != nil || string(payload) != `{"home":{"zip":1}}` {
		t.Errorf("got %s, %v", payload, err)
	}
	_, err := withZip("string").Encode([]byte(`{"home":{"zip":1}}`))
	wantRefusal(t, err, `at "home.zip"`)
	if found := withZip("string").Reads(withZip("integer")); len(found) != 1 || found[0].Path != "home.zip" {
		t.Errorf("got %v", found)
	}
}

func TestLevelsChooseVersionsAndDirections(t *testing.T) {
	of := func(text string) schema.Schema { return parsed(t, sourceOf(schema.Avro, text)) }
	candidate, narrower, wider := of(`'long'`), of(`'int'`), of(`'double'`)
	for _, c := range []struct {
		first, second schema.Schema
		refusing      string
	}{
		{candidate, wider, "BACKWARD BACKWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{candidate, narrower, "FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{wider, candidate, "BACKWARD_TRANSITIVE FULL_TRANSITIVE"},
		{narrower, candidate, "FORWARD_TRANSITIVE FULL_TRANSITIVE"},
	} {
		var refusing []string
		for _, level := range []schema.Level{
			schema.None, schema.Backward, schema.BackwardTransitive, schema.Forward, schema.ForwardTransitive, schema.Full, schema.FullTransitive,
		} {
			if len(level.Check(candidate, []schema.Version{{Number: 1, Schema: c.first}, {Number: 2, Schema: c.second}})) > 0 {
				refusing = append(refusing, string(level))
			}
		}
		if got := strings.Join(refusing, " "); got != c.refusing {
			t.Errorf("after %s and %s: got %s, want %s", c.first.Text(), c.second.Text(), got, c.refusing)
		}
	}
}
