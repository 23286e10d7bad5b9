package rows

import (
	"errors"
	"fmt"
)

// A kind is one of the Iceberg types that tables use, without its parameters.
type kind uint8

const (
	kindBoolean kind = iota
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindDate
	kindTime
	kindTimestamp
	kindTimestampTz
	kindDecimal
	kindString
	kindBinary
	kindStruct
	kindList
	kindMap
)

// A form tells apart values of one type that must not share a column, such as a string and JSON text.
// A list or a map has the form of its values.
type form uint8

const (
	formPlain    form = iota
	formJSON          // A string of JSON text.
	formUnion         // A struct with a field for each branch of a union.
	formUnlisted      // A string with a JSON object of the properties that a JSON Schema does not list.
	formOwn           // It comes from no schema.
)

// A valueType is what a shape and a column have in common.
type valueType struct {
	kind             kind
	precision, scale int // Of a decimal.
	form             form
}

// A shape is the type that a writer's schema asks of a column. Fitting it to a table chooses that column.
type shape struct {
	valueType
	name  string   // Of a struct's field, as the writer's schema has it.
	parts []*shape // A struct's fields, a list's element, or a map's key and value.
	into  *column
}

func scalar(k kind) *shape { return &shape{valueType: valueType{kind: k}} }

func jsonText() *shape { return scalar(kindString).as(formJSON) }

func decimal(precision, scale int) *shape {
	return &shape{valueType: valueType{kind: kindDecimal, precision: precision, scale: scale}}
}

func structOf(fields ...*shape) *shape {
	return &shape{valueType: valueType{kind: kindStruct}, parts: fields}
}

func listOf(element *shape) *shape {
	return &shape{valueType: valueType{kind: kindList, form: element.form}, parts: []*shape{element}}
}

func mapOf(key, value *shape) *shape {
	return &shape{valueType: valueType{kind: kindMap, form: value.form}, parts: []*shape{key, value}}
}

func (s *shape) named(name string) *shape {
	s.name = name
	return s
}

func (s *shape) as(f form) *shape {
	s.form = f
	return s
}

// maxColumns bounds a table's columns, counting the nested ones.
const maxColumns = 2000

var errTooWide = fmt.Errorf("the table would have more than %d columns", maxColumns)

// An expansion bounds the tree of shapes that is made from a schema, whose types can refer to each other.
// A type that holds itself, or lies too deep, is kept as JSON text.
type expansion struct {
	depthLeft  int
	shapesLeft int
}

// enter reports whether a nested type may have columns of its own. If so, the caller calls leave after making them.
func (e *expansion) enter() bool {
	if e.depthLeft == 0 || e.shapesLeft < 0 {
		return false
	}
	e.depthLeft--
	return true
}

func (e *expansion) leave() { e.depthLeft++ }

// count pays for a shape, and reports whether to go on.
func (e *expansion) count() bool {
	e.shapesLeft--
	return e.shapesLeft >= 0
}

// A plan writes the payloads of one writer's type.
type plan struct {
	value *shape // A struct whose fields are top-level columns.
	write func(r *row, payload []byte)

	// The shapes point into fitted, which is base or a wider copy of it. If they do not fit, misfit says why.
	base, fitted *table
	misfit       error
}

// newPlan calls compile with less and less depth, until the shapes are few enough.
func newPlan(compile func(*expansion) (*shape, func(*row, []byte))) (*plan, error) {
	for _, depth := range []int{16, 4, 1} {
		e := expansion{depthLeft: depth, shapesLeft: maxColumns / 2}
		if depth == 1 {
			e.shapesLeft = maxColumns
		}
		value, write := compile(&e)
		switch {
		case e.shapesLeft < 0:
		case value.kind == kindStruct && value.form == formPlain:
			return &plan{value: value, write: write}, nil
		default:
			wrapper := structOf(value.named("value"))
			return &plan{value: wrapper, write: func(r *row, payload []byte) {
				write(r, payload)
				wrapper.into.endStruct()
			}}, nil
		}
	}
	return nil, errTooWide
}

var errRowTooLarge = errors.New("the row would be too large for the size of the value")

// A row is the state of writing one value. It keeps its first error, after which the loops end and the row is taken back.
type row struct {
	size    *int // The table's.
	maxSize int
	partial bool // The columns hold less than all of the value.
	err     error
	path    string // The field at which it failed.
}

// ok reports whether to go on.
func (r *row) ok() bool {
	if *r.size > r.maxSize {
		r.fail(errRowTooLarge)
	}
	return r.err == nil
}

// okAfter is ok for the end of a field. On a failure it adds the field to the path, from the inside out.
func (r *row) okAfter(field *shape) bool {
	if r.ok() {
		return true
	}
	if r.path != "" {
		r.path = "." + r.path
	}
	r.path = fmt.Sprintf("%.100s%s", field.name, r.path)
	return false
}

func (r *row) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *row) failure() error {
	if r.ok() || r.path == "" {
		return r.err
	}
	return fmt.Errorf("at %q, %w", r.path, r.err)
}

// appendTime appends a time to a column of microseconds, and notes if that changes it.
func (r *row) appendTime(c *column, seconds, nanos int64) {
	switch {
	case seconds < firstSecond:
		seconds, nanos, r.partial = firstSecond, 0, true
	case seconds > lastSecond:
		seconds, nanos, r.partial = lastSecond, 999_999_000, true
	case nanos%1000 != 0:
		r.partial = true
	}
	c.appendInteger(seconds*1e6 + nanos/1000)
}
