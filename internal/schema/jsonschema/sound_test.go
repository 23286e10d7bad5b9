package jsonschema

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	lib "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/silt/silt/internal/schema/internal/jsontree"
)

// In these keywords, S stands for a schema of the same value, P for one of a part of it, and N for a small number.
var keywordFamilies = [][]string{
	{`'type':'object'`, `'type':'array'`, `'type':'integer'`, `'type':'number'`, `'type':['string','null']`, `'type':'string'`},
	{`'properties':{'a':P}`, `'properties':{'a':P,'b':P}`, `'properties':{'b':P}`},
	{`'additionalProperties':false`, `'additionalProperties':P`, `'unevaluatedProperties':false`, `'unevaluatedProperties':P`},
	{`'required':['a']`, `'required':['a','b']`, `'minProperties':N`, `'maxProperties':N`},
	{`'patternProperties':{'^a':P}`, `'patternProperties':{'b$':P}`, `'propertyNames':{'maxLength':N}`},
	{`'dependencies':{'a':['b']}`, `'dependencies':{'a':S}`, `'dependentRequired':{'b':['a']}`, `'dependentSchemas':{'a':S}`},
	{`'items':P`, `'prefixItems':[P]`, `'prefixItems':[P],'items':P`, `'unevaluatedItems':P`},
	{`'minItems':N`, `'maxItems':N`, `'uniqueItems':true`, `'contains':P`, `'contains':P,'maxContains':N`},
	{`'minimum':N`, `'exclusiveMinimum':N`, `'maximum':N`, `'exclusiveMaximum':N.5`, `'multipleOf':2`, `'multipleOf':0.5`},
	{`'minLength':N`, `'maxLength':N`, `'pattern':'^a'`, `'pattern':'b$'`, `'format':'date'`},
	{`'const':N`, `'enum':['a',N]`, `'enum':['a','ab',null,1,{}]`},
	{`'anyOf':[S,S]`, `'oneOf':[S,S]`, `'oneOf':[S,S,S]`, `'allOf':[S,S]`},
	{`'not':S`, `'if':S,'then':S`, `'if':S,'then':S,'else':S`},
}

// A schemaMaker follows the choices that a seed gives, except for a few that its noise makes.
type schemaMaker struct {
	noise   *rand.Rand
	dialect *strings.Replacer
}

var (
	tuples = []string{`'prefixItems':[P],'items'`, `'items':[P],'additionalItems'`, `'prefixItems'`, `'items'`}
	draft4 = []string{`'exclusiveMinimum'`, `'exclusiveMinimum':true,'minimum'`, `'exclusiveMaximum'`, `'exclusiveMaximum':true,'maximum'`, `true`, `{}`, `'uniqueItems':true`, `'uniqueItems':true`}
)

// Each draft spells some keywords in its own way, and ignores those of later drafts.
var drafts = []struct {
	url     string
	dialect *strings.Replacer
}{
	{"http://json-schema.org/draft-04/schema#", strings.NewReplacer(slices.Concat(tuples, draft4)...)},
	{"http://json-schema.org/draft-06/schema#", strings.NewReplacer(tuples...)},
	{"http://json-schema.org/draft-07/schema#", strings.NewReplacer(tuples...)},
	{"https://json-schema.org/draft/2019-09/schema", strings.NewReplacer(tuples...)},
	{"https://json-schema.org/draft/2020-12/schema", strings.NewReplacer()},
}

var pairs = flag.Int("pairs", 400, "how many pairs of schemas to compare")

func (m schemaMaker) keywords(seed uint64, depth int) string {
	shared := rand.New(rand.NewPCG(seed, 0))
	choose := func(n int) int {
		if i := shared.IntN(n); m.noise.IntN(12) > 0 {
			return i
		}
		return m.noise.IntN(n)
	}
	var out strings.Builder
	out.WriteString(`'title':''`)
	for _, family := range keywordFamilies {
		keyword, parts := m.dialect.Replace(family[choose(len(family))]), rand.New(rand.NewPCG(shared.Uint64(), 0))
		if present := shared.IntN(5) == 0; !present || m.noise.IntN(12) == 0 || depth == 0 && strings.Contains(keyword, "S") {
			continue
		}
		out.WriteByte(',')
		for i, r := range keyword {
			isMark := i > 0 && strings.ContainsRune(":[,", rune(keyword[i-1]))
			switch {
			case isMark && r == 'N':
				out.WriteByte("012"[(parts.IntN(3)+m.noise.IntN(6)/5)%3])
			case isMark && r == 'P' && (depth == 0 || parts.IntN(6) == 0):
				out.WriteString(m.dialect.Replace([]string{`{'$ref':'#'}`, `{'type':'integer'}`, `true`}[parts.IntN(3)]))
			case isMark && (r == 'P' || r == 'S'):
				out.WriteString("{" + m.keywords(parts.Uint64(), depth-1) + "}")
			default:
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}

func randomValue(r *rand.Rand, depth int) any {
	switch kind := r.IntN(4); {
	case kind < 2 && depth > 0:
		object := map[string]any{}
		for range r.IntN(4) {
			object[[]string{"a", "b", "ab", "c"}[r.IntN(4)]] = randomValue(r, depth-1)
		}
		return object
	case kind == 2 && depth > 0:
		array := []any{}
		for range r.IntN(4) {
			array = append(array, randomValue(r, depth-1))
		}
		return array
	}
	scalars := []any{nil, true, "", "a", "b", "ab", "2030-01-01"}
	for _, n := range []json.Number{"-1", "0", "0.25", "0.5", "1", "1.5", "2", "3"} {
		scalars = append(scalars, n)
	}
	return scalars[r.IntN(len(scalars))]
}

// judge compiles a schema with the library alone, so that nothing in this package has a say in what is valid.
func judge(t *testing.T, s *Schema) *lib.Schema {
	t.Helper()
	tree, _ := jsontree.Parse([]byte(s.Text()))
	c := lib.NewCompiler()
	c.UseLoader(lib.SchemeURLLoader{})
	if err := c.AddResource(rootURL, unordered(tree)); err != nil {
		t.Fatal(err)
	}
	return c.MustCompile(rootURL)
}

func TestACompatibleReaderAcceptsTheWritersValues(t *testing.T) {
	t.Parallel()
	var compatible, checked int
	for seed := range uint64(*pairs) {
		draft := drafts[seed%uint64(len(drafts))]
		side := func(n uint64) *Schema {
			keywords := schemaMaker{rand.New(rand.NewPCG(seed, n)), draft.dialect}.keywords(seed, 1+int(seed%2))
			return mustParse(t, source(`{'$schema':'`+draft.url+`',`+keywords+`}`))
		}
		a, b := side(1), side(2)
		for reader, writer := range map[*Schema]*Schema{a: b, b: a} {
			if reader.Text() != writer.Text() && len(reader.Reads(writer)) == 0 {
				compatible++
				checked += wantToAccept(t, seed, reader, writer)
			}
		}
	}
	t.Logf("%d changes in %d pairs are compatible; %d values checked", compatible, *pairs, checked)
	if compatible < *pairs/4 || checked < *pairs*10 {
		t.Error("too few pairs or values were checked")
	}
}

// wantToAccept gives the reader random values that the writer accepts, and returns how many.
func wantToAccept(t *testing.T, seed uint64, reader, writer *Schema) (checked int) {
	t.Helper()
	reads, writes, r := judge(t, reader), judge(t, writer), rand.New(rand.NewPCG(seed, 3))
	for i := range 100 {
		v := randomValue(r, i%4)
		if writes.Validate(v) != nil {
			continue
		}
		checked++
		if err := reads.Validate(v); err != nil {
			t.Fatalf("seed %d: %#v: %v\nreader %s\nwriter %s", seed, v, err, reader.Text(), writer.Text())
		}
	}
	return checked
}
