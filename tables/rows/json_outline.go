package rows

import (
	"slices"

	lib "github.com/santhosh-tekuri/jsonschema/v6"
)

// jsonTypes is a set of JSON's types. Null is left out, since any column may be null.
type jsonTypes uint8

const (
	jsonBoolean jsonTypes = 1 << iota
	jsonInteger
	jsonFraction
	jsonString
	jsonArray
	jsonObject

	jsonNumber = jsonInteger | jsonFraction
	jsonAny    = jsonObject<<1 - 1
)

var jsonTypeNames = map[string]jsonTypes{
	"boolean": jsonBoolean, "integer": jsonInteger, "number": jsonNumber, "string": jsonString, "array": jsonArray, "object": jsonObject,
}

// maxOutlineSchemas bounds the schemas that make one outline. Leaving some out only makes a column less specific.
const maxOutlineSchemas = 256

// An outline is what the schemas that apply to one JSON value say about its type.
type outline struct {
	types      jsonTypes
	properties map[string][]*lib.Schema
	others     []*lib.Schema // Of every property that is not listed.
	closed     bool          // There should be no such property.
	items      []*lib.Schema // Of every item.
	nesting    []*lib.Schema // Those that gave any of the above. A recursive type has the same ones as a type that holds it.
}

func outlineOf(schemas []*lib.Schema) *outline {
	o := &outline{types: jsonAny, properties: map[string][]*lib.Schema{}}
	var seen []*lib.Schema
	for queue := slices.Clone(schemas); len(queue) > 0 && len(seen) < maxOutlineSchemas; queue = queue[1:] {
		n := queue[0]
		if n == nil || slices.Contains(seen, n) {
			continue
		}
		seen = append(seen, n)
		o.types &= typesOf(n)
		o.addParts(n)
		queue = append(append(queue, n.Ref, soleBranch(n.AnyOf), soleBranch(n.OneOf)), n.AllOf...)
	}
	if o.types == jsonAny && len(o.properties) > 0 { // Schemas often leave "type" out beside "properties".
		o.types = jsonObject
	}
	return o
}

func (o *outline) addParts(n *lib.Schema) {
	for name, property := range n.Properties {
		o.properties[name] = append(o.properties[name], property)
	}
	others, _ := n.AdditionalProperties.(*lib.Schema)
	if len(n.PatternProperties) == 0 {
		o.closed = o.closed || n.AdditionalProperties == false
		if others != nil {
			o.others = append(o.others, others)
		}
	}
	items, _ := n.Items.(*lib.Schema)
	if items == nil && len(n.PrefixItems) == 0 {
		items = n.Items2020
	}
	if items != nil {
		o.items = append(o.items, items)
	}
	if len(n.Properties) > 0 || others != nil || items != nil {
		o.nesting = append(o.nesting, n)
	}
}

func typesOf(n *lib.Schema) (types jsonTypes) {
	if n.Types != nil {
		for _, name := range n.Types.ToStrings() {
			types |= jsonTypeNames[name]
		}
		return types
	}
	notText := func(v any) bool {
		_, isString := v.(string)
		return !isString && v != nil
	}
	if n.Enum != nil && !slices.ContainsFunc(n.Enum.Values, notText) || n.Const != nil && !notText(*n.Const) {
		return jsonString
	}
	return jsonAny
}

// soleBranch returns the branch that allows more than null, if there is just one.
func soleBranch(branches []*lib.Schema) (sole *lib.Schema) {
	for _, branch := range branches {
		switch {
		case typesOf(branch) == 0:
		case sole != nil:
			return nil
		default:
			sole = branch
		}
	}
	return sole
}
