package jsonschema

import (
	"encoding/json"
	"math/big"
	"slices"
)

// kinds is a set of the disjoint kinds of JSON value.
type kinds uint8

const (
	kindNull kinds = 1 << iota
	kindBoolean
	kindInteger
	kindFraction
	kindString
	kindArray
	kindObject
	allKinds kinds = 1<<iota - 1
)

var kindsByType = map[string]kinds{
	"null": kindNull, "boolean": kindBoolean, "integer": kindInteger, "number": kindInteger | kindFraction,
	"string": kindString, "array": kindArray, "object": kindObject,
}

var kindNames = map[kinds]string{
	kindNull: "null", kindBoolean: "booleans", kindInteger: "integers", kindFraction: "numbers with a fraction",
	kindString: "strings", kindArray: "arrays", kindObject: "objects",
}

// kindsOf returns the kinds that a node's own type allows.
func kindsOf(n *node) (allowed kinds) {
	switch {
	case n.Bool != nil && !*n.Bool:
		return 0
	case n.Types == nil:
		return allKinds
	}
	for _, name := range n.Types.ToStrings() {
		allowed |= kindsByType[name]
	}
	return allowed
}

func kindOfValue(v any) kinds {
	switch v := v.(type) {
	case bool:
		return kindBoolean
	case json.Number:
		if exact, _ := new(big.Rat).SetString(string(v)); exact.IsInt() {
			return kindInteger
		}
		return kindFraction
	case string:
		return kindString
	case []any:
		return kindArray
	case map[string]any:
		return kindObject
	}
	return kindNull
}

// A writerCase is the values of one kind that satisfy all of some nodes. Those include their own conjuncts,
// and one branch of each of their anyOf and oneOf, so the nodes' own keywords say most of what is known about the values.
type writerCase struct {
	all  []*node
	kind kinds
}

// with returns the case's nodes and some more.
func (w writerCase) with(more ...*node) []*node { return slices.Concat(w.all, more) }

func (w writerCase) any(holds func(*node) bool) bool { return slices.ContainsFunc(w.all, holds) }

// cases splits the values that satisfy all of pending, and the nodes already in all.
func (c *comparison) cases(all, pending []*node, allowed kinds) (found []writerCase) {
	all, pending = slices.Clone(all), slices.Clone(pending)
	for ; len(pending) > 0 && c.Spend(1+len(all)/8); pending = pending[1:] {
		if n := pending[0]; !slices.Contains(all, n) {
			all, pending, allowed = append(all, n), append(pending, conjuncts(n)...), allowed&kindsOf(n)
		}
	}
	if allowed == 0 || c.Budget < 0 {
		return nil
	}
	if branches := c.openChoice(all); branches != nil {
		for _, branch := range branches {
			if !c.Spend(len(all)) {
				break
			}
			found = append(found, c.cases(all, []*node{branch}, allowed)...)
		}
		return found
	}
	for kind := kindNull; kind <= kindObject; kind <<= 1 {
		if allowed&kind != 0 {
			found = append(found, writerCase{all, kind})
		}
	}
	return found
}

// openChoice returns the branches of an anyOf or oneOf of which none is among all yet.
func (c *comparison) openChoice(all []*node) []*node {
	for _, n := range all {
		for _, branches := range [][]*node{n.AnyOf, n.OneOf} {
			c.Spend(len(branches) * len(all) / 32)
			if len(branches) > 0 && !overlaps(branches, all) {
				return branches
			}
		}
	}
	return nil
}

func overlaps(a, b []*node) bool {
	return slices.ContainsFunc(a, func(n *node) bool { return slices.Contains(b, n) })
}

// values returns a list that has all of a case's values, if it has only a few.
func (c *comparison) values(w writerCase) (values []any, finite bool) {
	switch w.kind {
	case kindNull:
		values, finite = []any{nil}, true
	case kindBoolean:
		values, finite = []any{false, true}, true
	}
	for _, n := range w.all {
		if n.Const != nil {
			values, finite = []any{*n.Const}, true
		} else if n.Enum != nil && !finite {
			values, finite = n.Enum.Values, true
		}
	}
	c.Spend(len(values))
	return slices.DeleteFunc(slices.Clone(values), func(v any) bool {
		return kindOfValue(v) != w.kind || w.any(func(n *node) bool {
			accepted, known := c.accepts(n, v)
			return known && !accepted
		})
	}), finite
}

// emptinessDepth is how many levels of required properties are searched for a contradiction.
const emptinessDepth = 3

// isEmpty reports whether it is certain that no value of the allowed kinds satisfies all the nodes.
func (c *comparison) isEmpty(all []*node, allowed kinds, depth int) bool {
	return !slices.ContainsFunc(c.cases(nil, all, allowed), func(w writerCase) bool { return !c.isEmptyCase(w, depth) })
}

func (c *comparison) isEmptyCase(w writerCase, depth int) bool {
	if values, finite := c.values(w); finite {
		return len(values) == 0
	}
	if w.kind == kindInteger || w.kind == kindFraction {
		return rangeOf(w).isEmpty()
	}
	if least, most := sizesOf(w); least > most {
		return true
	}
	return w.kind == kindObject && depth > 0 && w.any(func(n *node) bool {
		return slices.ContainsFunc(n.Required, func(name string) bool {
			return c.Spend(1) && c.isEmpty(c.writtenProperty(w, name), allKinds, depth-1)
		})
	})
}

// excludes reports whether it is certain that no value of a case satisfies n.
func (c *comparison) excludes(w writerCase, n *node) bool {
	if c.isEmpty(w.with(n), w.kind, emptinessDepth) {
		return true
	}
	covers := func(refused *node) bool { return len(c.reads(refused, []*node{n}, w.kind, nil)) == 0 }
	return w.any(func(own *node) bool {
		// A value satisfies no branch of a oneOf but the one that its case has taken.
		taken := slices.IndexFunc(own.OneOf, func(branch *node) bool { return slices.Contains(w.all, branch) })
		others := slices.Concat(own.OneOf[:max(taken, 0)], own.OneOf[taken+1:])
		return own.Not != nil && covers(own.Not) || slices.ContainsFunc(others, covers)
	})
}
