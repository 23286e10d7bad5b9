package rows

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxNameRunes bounds a column's name, apart from the number that makes it unique.
const maxNameRunes = 128

// engineColumns are names to which Spark and Iceberg's Java library give a meaning of their own.
var engineColumns = []string{"_file", "_pos", "_partition", "_spec_id", "_deleted"}

// A fitter points shapes at columns, and adds and widens columns where it must.
// Columns are never dropped, so the last id is also their count, and no id is used twice.
type fitter struct {
	lastID  int
	changed bool
}

// fitFields fits the fields of a struct. It may leave the columns half changed when it fails.
func (f *fitter) fitFields(c *column, s *shape, path string) error {
	fields := s.parts
	if len(fields) == 0 && len(c.children) == 0 {
		fields = []*shape{scalar(kindBoolean).named("_empty").as(formOwn)} // Parquet has no empty struct.
	}
	for _, field := range fields {
		child, err := f.place(c, field, path, s.form == formUnion)
		if err != nil {
			return err
		}
		if err := f.fit(child, field, path+child.name+"."); err != nil {
			return err
		}
	}
	return nil
}

// fit fits a shape to a column that is new, or that [column.takes] it.
func (f *fitter) fit(c *column, s *shape, path string) error {
	if f.lastID > maxColumns {
		return errTooWide
	}
	s.into = c
	if promotes(c.kind, s.kind) || s.precision > c.precision {
		c.kind, c.precision, f.changed = s.kind, s.precision, true
	}
	if s.kind == kindStruct {
		return f.fitFields(c, s, path)
	}
	for i, part := range s.parts {
		if i == len(c.children) {
			name := "element"
			if s.kind == kindMap {
				name = []string{"key", "value"}[i]
			}
			child := f.add(c, part, name)
			child.source, child.form = name, formPlain // Only a struct's field has a doc to keep these in.
		}
		if err := f.fit(c.children[i], part, path); err != nil {
			return err
		}
	}
	return nil
}

// place returns the column for a struct's field. A field gets a further column if its type has changed
// in a way that a registry can call compatible, but that Iceberg cannot follow, such as from int to double.
func (f *fitter) place(parent *column, s *shape, path string, isBranch bool) (*column, error) {
	var clash *column
	mayAdd := isBranch // A union's branches are named for their types, and come and go.
	for _, c := range parent.children {
		switch {
		case c.source != s.name:
		case c.form == s.form && c.takes(s):
			return c, nil
		case c.form == formOwn || c.form == formUnlisted:
		case c.form != formPlain || s.form != formPlain || c.resembles(s):
			mayAdd = true
		default:
			clash = c
		}
	}
	if clash != nil && !mayAdd {
		return nil, fmt.Errorf("the schema gives %q a type that does not fit its column, which is %.200s", path+clash.name, clash.icebergType())
	}
	return f.add(parent, s, parent.claimName(s.name)), nil
}

func (f *fitter) add(parent *column, s *shape, name string) *column {
	f.lastID, f.changed = f.lastID+1, true
	c := &column{valueType: s.valueType, id: f.lastID, name: name, source: s.name}
	parent.children = append(parent.children, c)
	return c
}

// promotes reports whether Iceberg lets a column change from one kind to another.
func promotes(from, to kind) bool {
	return from == kindInt && to == kindLong || from == kindFloat && to == kindDouble
}

// takes reports whether the column can hold a shape's values exactly, if need be after a promotion.
// A struct takes any struct, since its fields are placed one by one.
func (c *column) takes(s *shape) bool {
	switch {
	case c.kind != s.kind:
		return promotes(c.kind, s.kind) || promotes(s.kind, c.kind) ||
			c.kind == kindDouble && s.kind == kindInt || c.kind == kindBinary && s.kind == kindString
	case c.kind == kindList:
		return c.children[0].takes(s.parts[0])
	case c.kind == kindMap: // Iceberg does not let a key's type change.
		return c.children[0].kind == s.parts[0].kind && c.children[1].takes(s.parts[1])
	}
	return c.scale == s.scale
}

// resembles reports whether both hold numbers, or both hold bytes. A decimal is a number, and in Avro it is bytes.
func (c *column) resembles(s *shape) bool {
	if c.kind == s.kind && (c.kind == kindList || c.kind == kindMap) {
		return c.children[len(c.children)-1].resembles(s.parts[len(s.parts)-1])
	}
	low, high := min(c.kind, s.kind), max(c.kind, s.kind)
	return low == high || high <= kindDecimal || low >= kindDecimal && high <= kindBinary
}

// claimName returns a free name for a new field. Engines read a dot as nesting, and most ignore letter case.
func (c *column) claimName(source string) string {
	base := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, fmt.Sprintf("%.*s", maxNameRunes, cmp.Or(source, "_")))
	if c.names == nil {
		c.names = map[string]bool{}
		for _, child := range c.children {
			c.names[strings.ToLower(child.name)] = true
		}
	}
	name := base
	for n := 2; c.names[strings.ToLower(name)] || slices.Contains(engineColumns, strings.ToLower(name)); n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	c.names[strings.ToLower(name)] = true
	return name
}
