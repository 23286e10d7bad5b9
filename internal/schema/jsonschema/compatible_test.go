package jsonschema

import (
	"strings"
	"testing"

	"github.com/silt/silt/internal/schema"
)

// source makes a source of a text with single quotes.
func source(text string) *schema.Source {
	return &schema.Source{Format: schema.JSON, Text: strings.ReplaceAll(text, "'", `"`)}
}

func mustParse(t *testing.T, source *schema.Source) *Schema {
	t.Helper()
	s, err := Parse(*source)
	if err != nil {
		t.Fatalf("%.500s: %v", source.Text, err)
	}
	return s
}

func TestEverydayChangesPassOneWayAndAreExplainedTheOther(t *testing.T) {
	const (
		closed = `'additionalProperties':false`
		modern = `'$schema':'https://json-schema.org/draft/2020-12/schema'`
		cat    = `{'type':'object','required':['is'],'properties':{'is':{'const':'cat'}}}`
		dog    = `{'type':'object','required':['is'],'properties':{'is':{'const':'dog'}}}`
		tree   = `{'properties':{'kids':{'items':{'$ref':'#'}},'n':{'type':`
	)
	for _, c := range []struct{ narrow, wide, path, rule string }{
		{`{` + closed + `}`, `{'properties':{'a':{'type':'string'}},` + closed + `}`, "a", RulePropertyRemoved},
		{`{'properties':{'a':{'type':'string'}}}`, `{}`, "a", RulePropertyAdded},
		{`{'required':['a']}`, `{}`, "a", RuleRequiredAdded},
		{`{` + closed + `}`, `{}`, "*", RuleAdditionalNarrowed},
		{tree + `'integer'}}}`, tree + `'number'}}}`, "n", RuleTypeNarrowed},
		{`{'items':{'enum':['a']}}`, `{'items':{'enum':['a','b']}}`, "[]", RuleEnumNarrowed},
		{`{'maxLength':3}`, `{'maxLength':4}`, "", RuleSizeNarrowed},
		{`{'$schema':'http://json-schema.org/draft-04/schema#','minimum':0,'exclusiveMinimum':true}`, `{'minimum':0}`, "", RuleRangeNarrowed},
		{`{'pattern':'^(?!x)'}`, `{}`, "", RuleConstraintAdded},
		{`{'type':'string'}`, `{'oneOf':[{'type':'null'},{'type':'string'}]}`, "", RuleTypeNarrowed},
		{`{'type':['string','null']}`, `{'anyOf':[{'type':'null'},{'type':'string'},{'type':'array'}]}`, "", RuleTypeNarrowed},
		{`{'oneOf':[` + cat + `]}`, `{'oneOf':[` + dog + `,` + cat + `]}`, "", RuleBranchMissing},
		{`{'properties':{'a':{'default':1}},'required':['a']}`, `{'properties':{'a':{'default':1}}}`, "a", RuleRequiredAdded},
		{`{'type':'string','format':'date'}`, `{'type':'string'}`, "", RuleConstraintAdded},
		{`{'type':'object','oneOf':[{'required':['a']},{'required':['b']}]}`, `{'type':'object','anyOf':[{'required':['a']},{'required':['b']}]}`, "", RuleBranchesOverlap},
		{`{'dependencies':{'a':['b']}}`, `{}`, "b", RuleRequiredAdded},
		{
			`{` + modern + `,'allOf':[{'properties':{'a':{}}}],'unevaluatedProperties':false}`,
			`{` + modern + `,'allOf':[{'properties':{'a':{},'b':{}}}],'unevaluatedProperties':false}`, "b", RulePropertyRemoved,
		},
	} {
		narrow, wide := mustParse(t, source(c.narrow)), mustParse(t, source(c.wide))
		if found := wide.Reads(narrow); len(found) > 0 {
			t.Errorf("%s should read %s: %v", c.wide, c.narrow, found)
		}
		if found := narrow.Reads(wide); len(found) != 1 || found[0].Path != c.path || found[0].Rule != c.rule {
			t.Errorf("%s reading %s: got %v, want %s at %q", c.narrow, c.wide, found, c.rule, c.path)
		}
	}
}

func TestEachDraftHasItsOwnKeywords(t *testing.T) {
	const four, six, seven = `'$schema':'http://json-schema.org/draft-04/schema#',`, `'$schema':'http://json-schema.org/draft-06/schema#',`, ""
	for _, c := range []struct {
		keywords, value string
		accepted        bool
	}{
		{four + `'maximum':1,'exclusiveMaximum':true`, `1`, false},
		{four + `'const':2`, `1`, true},
		{four + `'items':[{}],'additionalItems':false`, `[1,2]`, false},
		{six + `'exclusiveMaximum':1`, `1`, false},
		{six + `'const':2`, `1`, false},
		{six + `'definitions':{'a':{}},'$ref':'#/definitions/a','const':2`, `1`, true},
		{six + `'if':true,'then':false`, `1`, true},
		{seven + `'if':true,'then':false`, `1`, false},
	} {
		s := mustParse(t, source("{"+c.keywords+"}"))
		if _, err := s.Encode([]byte(c.value)); (err == nil) != c.accepted {
			t.Errorf("%s under %s: got %v", c.value, c.keywords, err)
		}
		if found := s.Reads(mustParse(t, source(`{'const':`+c.value+`}`))); (len(found) == 0) != c.accepted {
			t.Errorf("%s reading only %s: got %v", c.keywords, c.value, found)
		}
	}

	referrer := source(`{` + four + `'$ref':'urn:shop:zip'}`)
	referrer.References = []schema.Reference{{Name: "zip.json", Source: source(`{` + four + `'id':'urn:shop:zip','type':'string'}`)}}
	if _, err := mustParse(t, referrer).Encode([]byte("1")); err == nil {
		t.Error("the reference was not followed by its id")
	}
}
