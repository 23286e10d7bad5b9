package rows

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/silt/silt/internal/schema/avro"
)

var errRepeatedKey = errors.New("the map has a key twice")

// An avroStep reads one value from the payload, and appends it to its shape's column.
type avroStep func(*avroReader)

type avroCompiler struct {
	*expansion
	within []*avro.Type // The types that hold the one being compiled.
}

func avroPlan(s *avro.Schema) (*plan, error) {
	return newPlan(func(e *expansion) (*shape, func(*row, []byte)) {
		value, step := (&avroCompiler{expansion: e}).compile(s.Type())
		reader := &avroReader{}
		return value, func(r *row, payload []byte) {
			reader.row, reader.rest = r, payload
			step(reader)
			if len(reader.rest) > 0 {
				r.fail(fmt.Errorf("the payload has %d bytes after the end of the value", len(reader.rest)))
			}
			reader.rest = nil
		}
	})
}

func (c *avroCompiler) compile(t *avro.Type) (*shape, avroStep) {
	if t.Kind == avro.Union {
		return c.union(t)
	}
	c.count()
	if t.Kind != avro.Record && t.Kind != avro.Array && t.Kind != avro.Map {
		return avroScalar(t)
	}
	if slices.Contains(c.within, t) || !c.enter() {
		return avroAsText(t, jsonText())
	}
	defer c.leave()
	c.within = append(c.within, t)
	defer func() { c.within = c.within[:len(c.within)-1] }()
	switch t.Kind {
	case avro.Record:
		return c.record(t)
	case avro.Array:
		return c.array(t)
	default:
		return c.mapping(t)
	}
}

func (c *avroCompiler) record(t *avro.Type) (*shape, avroStep) {
	s := structOf()
	var steps []avroStep
	for _, f := range t.Fields {
		if f.Type.Kind == avro.Null || c.shapesLeft < 0 { // A null has no bytes, and needs no column.
			continue
		}
		field, step := c.compile(f.Type)
		s.parts, steps = append(s.parts, field.named(f.Name)), append(steps, step)
	}
	return s, func(r *avroReader) {
		for i, step := range steps {
			step(r)
			if !r.okAfter(s.parts[i]) {
				return
			}
		}
		s.into.endStruct()
	}
}

func (c *avroCompiler) array(t *avro.Type) (*shape, avroStep) {
	element, step := c.compile(t.Element)
	s := listOf(element)
	return s, func(r *avroReader) {
		r.blocks(step)
		s.into.endList()
	}
}

func (c *avroCompiler) mapping(t *avro.Type) (*shape, avroStep) {
	value, step := c.compile(t.Element)
	key := scalar(kindString)
	s := mapOf(key, value)
	entry := func(r *avroReader) {
		appendText(key.into, r.text())
		step(r)
	}
	return s, func(r *avroReader) {
		first := key.into.len()
		r.blocks(entry)
		if r.ok() && key.into.repeatsFrom(first) { // Such a map would fail every query that reads it.
			r.fail(errRepeatedKey)
		}
		s.into.endList()
	}
}

// union makes a union of null and one type into that type, and any other into a struct with a field for each branch.
func (c *avroCompiler) union(t *avro.Type) (*shape, avroStep) {
	s := structOf().as(formUnion)
	steps := make([]avroStep, len(t.Branches)) // That of null is nil.
	for i, branch := range t.Branches {
		if branch.Kind != avro.Null && c.shapesLeft >= 0 {
			var part *shape
			part, steps[i] = c.compile(branch)
			s.parts = append(s.parts, part.named(branchName(t, branch)))
		}
	}
	isStruct := len(s.parts) != 1
	if isStruct {
		c.count()
	} else {
		s = s.parts[0]
	}
	return s, func(r *avroReader) {
		switch i := r.position(len(steps)); {
		case r.err != nil:
		case steps[i] == nil:
			s.into.appendNull()
		default:
			steps[i](r)
			if isStruct && r.ok() {
				s.into.endStruct()
			}
		}
	}
}

// branchName leaves out a type's namespace, unless another branch would then have the same name.
func branchName(union, branch *avro.Type) string {
	short := func(t *avro.Type) string {
		if t.Name == "" {
			return string(t.Kind)
		}
		return t.Name[strings.LastIndexByte(t.Name, '.')+1:]
	}
	for _, other := range union.Branches {
		if other != branch && branch.Name != "" && short(other) == short(branch) {
			return branch.Name
		}
	}
	return short(branch)
}

// blocks reads the items of an array or a map. A block with a negative count also gives its size in bytes.
func (r *avroReader) blocks(item avroStep) {
	for count := r.long(); count != 0 && r.ok(); count = r.long() {
		if count < 0 {
			count = -max(count, -math.MaxInt64)
			r.long()
		}
		for ; count > 0 && r.ok(); count-- {
			item(r)
		}
	}
}
