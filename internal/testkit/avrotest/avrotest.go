// Package avrotest generates pairs of related Avro schemas.
package avrotest

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
)

// Pair returns two valid schemas that are made by the same choices, except for a few.
func Pair(seed uint64) (a, b string) { return generate(seed, 1), generate(seed, 2) }

type object = map[string]any

type generator struct {
	noise   *rand.Rand
	defined []string // Full names.
}

// A place makes the choices for one type. Each has its own source, so that a change in one leaves the others alike.
type place struct {
	*generator
	shared *rand.Rand
}

func generate(seed, side uint64) string {
	g := &generator{noise: rand.New(rand.NewPCG(seed, side))}
	t, _, _ := g.at(seed).record(3)
	text, _ := json.Marshal(t) // It holds only maps, slices, strings and numbers.
	return string(text)
}

func (g *generator) at(seed uint64) place { return place{g, rand.New(rand.NewPCG(seed, 0))} }

func (p place) child() place { return p.at(p.shared.Uint64()) }

func pick[T any](p place, options ...T) T {
	i := p.shared.IntN(len(options))
	if p.noise.IntN(24) == 0 {
		i = p.noise.IntN(len(options))
	}
	return options[i]
}

// anyType returns a type, the name by which a union knows it, and a valid default or noDefault.
func (p place) anyType(depth int, inUnion bool) (t any, label string, value any) {
	kind := pick(p, "primitive", "primitive", "logical", "enum", "fixed", "name", "record", "array", "map", "union", "union")
	switch {
	case kind == "logical":
		return p.logical()
	case kind == "enum":
		return p.enum()
	case kind == "fixed":
		return p.named(object{"type": "fixed", "size": pick(p, 1, 2)}, "a")
	case kind == "name":
		name := pick(p, p.defined...)
		return name, name, noDefault{}
	case kind == "record" && depth > 0:
		return p.record(depth - 1)
	case kind == "array" && depth > 0:
		items, _, _ := p.child().anyType(depth-1, false)
		return object{"type": kind, "items": items}, kind, []any{}
	case kind == "map" && depth > 0:
		values, _, _ := p.child().anyType(depth-1, false)
		return object{"type": kind, "values": values}, kind, object{}
	case kind == "union" && !inUnion:
		return p.union(depth)
	}
	label = pick(p, "null", "boolean", "int", "long", "float", "double", "bytes", "string")
	return label, label, defaults[label]
}

type noDefault struct{}

var defaults = object{"null": nil, "boolean": true, "int": 1, "long": 2, "float": 1.5, "double": 2.5, "bytes": "ÿ", "string": "s"}

func (p place) logical() (t any, label string, value any) {
	o := pick(p,
		object{"type": "int", "logicalType": "date"},
		object{"type": "int", "logicalType": "time-millis"},
		object{"type": "long", "logicalType": "timestamp-millis"},
		object{"type": "long", "logicalType": "local-timestamp-micros"},
		object{"type": "string", "logicalType": "uuid"},
		object{"type": "bytes", "logicalType": "decimal", "precision": pick(p, 6, 9), "scale": pick(p, 0, 2)})
	label = o["type"].(string)
	return o, label, defaults[label]
}

// named gives a type a name that is still free, and perhaps an alias.
func (p place) named(o object, fallback any) (t any, label string, value any) {
	label = pick(p, "x.", "y.") + pick(p, "A", "B", "C", "D", "E", "F")
	for slices.Contains(p.defined, label) {
		label += "_"
	}
	p.defined = append(p.defined, label)
	o["name"] = label
	if aliases := pick(p, nil, nil, []string{"A", "y.B"}, []string{"A", "B", "C", "D", "E", "F"}); aliases != nil {
		o["aliases"] = aliases
	}
	return o, label, fallback
}

func (p place) enum() (t any, label string, value any) {
	o := object{"type": "enum", "symbols": pick(p, []string{"P"}, []string{"Q", "P"}, []string{"P", "R"}, []string{"P", "Q", "R"})}
	if pick(p, false, false, true) {
		o["default"] = "P"
	}
	return p.named(o, "P")
}

func (p place) union(depth int) (t any, label string, value any) {
	var branches []any
	var labels []string
	for range pick(p, 1, 2, 3, 4) {
		defined := len(p.defined)
		branch, label, fallback := p.child().anyType(depth, true)
		if slices.Contains(labels, label) {
			p.defined = p.defined[:defined]
			continue
		}
		if branches == nil {
			value = fallback
		}
		branches, labels = append(branches, branch), append(labels, label)
	}
	return branches, "", value
}

func (p place) record(depth int) (t any, label string, value any) {
	o, fields := object{"type": "record"}, []any{}
	t, label, value = p.named(o, noDefault{})
	for _, name := range []string{"a", "b", "c", "d"} {
		f := p.child()
		if pick(f, true, false, false) {
			continue
		}
		field := pick(f, object{"name": name}, object{"name": name + "2"}, object{"name": name + "2", "aliases": []string{name}})
		fieldType, _, fallback := f.child().anyType(depth, false)
		field["type"] = fieldType
		if _, none := fallback.(noDefault); pick(f, true, false) && !none {
			field["default"] = fallback
		}
		fields = append(fields, field)
	}
	o["fields"] = fields
	return t, label, value
}
