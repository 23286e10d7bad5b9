// Package avro parses Avro schemas, compares them, and turns their payloads into JSON and back.
//
// It uses no Avro library, because schemas and payloads both come from users. Records that each hold two of the one before
// make an empty payload stand for billions of values. The decoder of github.com/twmb/avro limits only the depth of a value
// and the length of each array, and cannot be stopped, so it would fill the memory. Here every step counts against a budget.
// The parser is Silt's own because a schema's text is a stored format, which must not change with a library's version.
// The tests compare the payloads with that library's, and the rules of compatibility with those of Avro's Java library.
package avro

import (
	"fmt"
	"strings"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
)

// A Kind is one of Avro's types, without its parameters.
type Kind string

// The kinds.
const (
	Null    Kind = "null"
	Boolean Kind = "boolean"
	Int     Kind = "int"
	Long    Kind = "long"
	Float   Kind = "float"
	Double  Kind = "double"
	Bytes   Kind = "bytes"
	String  Kind = "string"
	Record  Kind = "record"
	Enum    Kind = "enum"
	Fixed   Kind = "fixed"
	Array   Kind = "array"
	Map     Kind = "map"
	Union   Kind = "union"
)

// A Type is a node of a schema. All uses of a name share one Type, so types can form cycles.
type Type struct {
	Kind     Kind
	Name     string   // The full name of a record, enum or fixed.
	Fields   []*Field // Of a record.
	Symbols  []string // Of an enum.
	Size     int      // Of a fixed.
	Element  *Type    // Of an array or a map.
	Branches []*Type  // Of a union.

	Logical          string // The logical type, if it is one that this package converts and it suits the kind.
	Precision, Scale int    // Of a decimal.

	attributes     *jsontree.Object // As written.
	aliases        map[qualified]bool
	positions      map[string]int // Of the fields, symbols or branches, by name.
	hasEnumDefault bool
}

// A Field is a part of a record.
type Field struct {
	Name string
	Type *Type

	attributes *jsontree.Object // As written.
	aliases    []string
	hasDefault bool // It has one, and the default fits its type.
}

// defaultValue returns the default. As in Avro's Java library, that of a float or a double may be a number in quotes.
func (f *Field) defaultValue() any {
	v := f.attributes.Values["default"]
	if text, ok := v.(string); ok && (f.Type.Kind == Float || f.Type.Kind == Double) {
		if number, err := jsontree.Number(text); err == nil {
			return number
		}
	}
	return v
}

// label is the name by which a union knows a branch.
func (t *Type) label() string {
	if t.Name != "" {
		return t.Name
	}
	return string(t.Kind)
}

// String names the type briefly, for a message.
func (t *Type) String() string {
	switch {
	case t.Name != "":
		return fmt.Sprintf("%s %.100q", t.Kind, t.Name)
	case t.Logical != "":
		return fmt.Sprintf("%s (%s)", t.Kind, t.Logical)
	case t.Kind == Union && len(t.Branches) <= 8:
		names := make([]string, len(t.Branches))
		for i, branch := range t.Branches {
			names[i] = branch.String()
		}
		return "union [" + strings.Join(names, ", ") + "]"
	}
	return string(t.Kind)
}

// splitName splits a full name at its last dot.
func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// fullName returns what a name means inside a namespace.
func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// A qualified is a full name in two parts, so that thousands of names can share one long namespace in memory.
type qualified struct{ namespace, name string }

// qualify returns what a name means inside a namespace.
func qualify(namespace, name string) qualified {
	if strings.Contains(name, ".") {
		namespace, name = splitName(strings.TrimPrefix(name, "."))
	}
	return qualified{namespace, name}
}

// Schema is a parsed Avro schema.
type Schema struct {
	root             *Type
	text, normalized string
}

// Format implements [schema.Schema].
func (s *Schema) Format() schema.Format { return schema.Avro }

// Text implements [schema.Schema]. Avro's own attributes are in a fixed order, and custom ones are as written.
func (s *Schema) Text() string { return s.text }

// Normalized implements [schema.Schema]. It sorts custom attributes, aliases, and the keys in defaults.
func (s *Schema) Normalized() string { return s.normalized }
