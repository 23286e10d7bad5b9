package jsonschema

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

// The ways in which a reader can refuse what a writer allows.
const (
	RuleTypeNarrowed       = "TYPE_NARROWED"
	RuleEnumNarrowed       = "ENUM_NARROWED"
	RuleRangeNarrowed      = "RANGE_NARROWED"
	RuleSizeNarrowed       = "SIZE_NARROWED"
	RuleConstraintAdded    = "CONSTRAINT_ADDED"
	RuleRequiredAdded      = "REQUIRED_PROPERTY_ADDED"
	RulePropertyAdded      = "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"
	RulePropertyRemoved    = "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL"
	RuleAdditionalNarrowed = "ADDITIONAL_PROPERTIES_NARROWED"
	RuleBranchMissing      = "BRANCH_MISSING"
	RuleBranchesOverlap    = "ONE_OF_BRANCHES_OVERLAP"
	RuleUnprovable         = "CANNOT_BE_PROVED"
)

type findings = []schema.Finding

// A question asks whether a node accepts all values of some kinds that satisfy some other nodes.
type question struct {
	reader  *node
	writers string // Their numbers.
	allowed kinds
}

type comparison struct {
	*walk.Comparison[question]
	reader, writer *Schema
	numbers        map[*node]int
	alike          map[[2]*node]bool
}

// Reads implements [schema.Schema]. It finds nothing only if it can prove that this schema accepts every value
// that the writer accepts. So it may refuse a harmless change to intricate keywords, such as not and if.
func (s *Schema) Reads(writer schema.Schema) []schema.Finding {
	w, ok := writer.(*Schema)
	switch {
	case !ok:
		return schema.FormatChanged(s, writer)
	case s.documents == w.documents:
		return nil
	case s.hasDynamicScope || w.hasDynamicScope:
		return findings{{Rule: RuleUnprovable, Message: "schemas that override a dynamic anchor can be compared only for equality"}}
	}
	c := &comparison{walk.NewComparison[question](), s, w, map[*node]int{}, map[[2]*node]bool{}}
	return c.Result(c.reads(s.root, []*node{w.root}, allKinds, nil))
}

func (c *comparison) owner(n *node) *Schema {
	if c.reader.nodes[n] != nil {
		return c.reader
	}
	return c.writer
}

// edges returns a node's subschemas.
func (c *comparison) edges(n *node) []edge {
	if n.Bool != nil {
		return nil
	}
	return c.owner(n).nodes[n].edges
}

// accepts validates a value. The answer is unknown if that meets a pattern that cannot be matched.
func (c *comparison) accepts(n *node, v any) (accepted, known bool) {
	if !c.Spend(4 + entryCost(n)) {
		return false, false
	}
	err := c.owner(n).metered(&c.Budget, func() { accepted = n.Validate(v) == nil })
	return accepted, err == nil
}

// same reports whether two nodes make the same assertions, at every depth.
func (c *comparison) same(a, b *node) bool {
	first := [2]*node{a, b}
	seen := map[[2]*node]bool{}
	for queue := [][2]*node{first}; len(queue) > 0; queue = queue[1:] {
		pair := queue[0]
		alike, known := c.alike[pair]
		if alike || seen[pair] {
			continue
		}
		if known || !c.sameAssertions(pair[0], pair[1]) || !c.Spend(1+len(c.edges(pair[0]))) {
			c.alike[first] = false
			return false
		}
		seen[pair] = true
		for i, e := range c.edges(pair[0]) {
			queue = append(queue, [2]*node{e.to, c.edges(pair[1])[i].to})
		}
	}
	for pair := range seen {
		c.alike[pair] = true
	}
	return true
}

func (c *comparison) sameAssertions(a, b *node) bool {
	if a.Bool != nil || b.Bool != nil {
		return a.Bool != nil && b.Bool != nil && *a.Bool == *b.Bool
	}
	return c.owner(a).nodes[a].signature == c.owner(b).nodes[b].signature
}

// reads returns why r may refuse a value of the allowed kinds that satisfies all of writers.
func (c *comparison) reads(r *node, writers []*node, allowed kinds, at *walk.Path) findings {
	r = target(r)
	var key []byte
	for _, n := range writers {
		n = target(n)
		c.numbers[n] = cmp.Or(c.numbers[n], len(c.numbers)+1)
		key = binary.AppendUvarint(key, uint64(c.numbers[n]))
	}
	c.Spend(len(writers))
	return c.Once(question{r, string(key), allowed}, func() (found findings) {
		if r.Bool != nil && *r.Bool || slices.ContainsFunc(writers, func(w *node) bool { return c.same(r, w) }) {
			return nil
		}
		for _, w := range c.cases(nil, writers, allowed) {
			if c.Spend(len(w.all)) && !c.isEmptyCase(w, emptinessDepth) {
				found = walk.Join(found, c.readsCase(r, w, at))
			}
		}
		return found
	})
}

// target skips nodes that are only a $ref, so that a recursive schema's findings have the shortest path.
func target(n *node) *node {
	for n.Ref != nil && n.DraftVersion < 2019 {
		n = n.Ref
	}
	return n
}

func (c *comparison) readsCase(r *node, w writerCase, at *walk.Path) (found findings) {
	if w.any(func(n *node) bool { return c.same(r, n) }) {
		return nil
	}
	if kindsOf(r)&w.kind == 0 {
		return at.Finding(RuleTypeNarrowed, "the writer allows %s, and the reader does not", kindNames[w.kind])
	}
	if values, finite := c.values(w); finite {
		return c.readsValues(r, values, at)
	}
	if r.Enum != nil || r.Const != nil {
		return at.Finding(RuleEnumNarrowed, "the reader allows only the values that it lists, and the writer allows others")
	}
	switch w.kind {
	case kindInteger, kindFraction:
		found = readsNumbers(r, w, at)
	case kindString:
		found = readsStrings(r, w, at)
	case kindArray:
		found = c.readsArrays(r, w, at)
	case kindObject:
		found = c.readsObjects(r, w, at)
	}
	return walk.Join(found, c.readsCombinations(r, w, at))
}

func (c *comparison) readsValues(r *node, values []any, at *walk.Path) (found findings) {
	for _, v := range values {
		if accepted, _ := c.accepts(r, v); !accepted && len(found) < schema.MaxFindings {
			found = walk.Join(found, at.Finding(RuleEnumNarrowed, "the writer allows %s, and the reader does not", jsontree.Describe(v)))
		}
	}
	return found
}

func (c *comparison) readsCombinations(r *node, w writerCase, at *walk.Path) (found findings) {
	for _, part := range conjuncts(r) {
		found = walk.Join(found, c.reads(part, w.all, w.kind, at))
	}
	if len(r.AnyOf) > 0 {
		_, missing := c.branchFor(r.AnyOf, w, at)
		found = walk.Join(found, missing)
	}
	if len(r.OneOf) > 0 {
		found = walk.Join(found, c.readsOneOf(r.OneOf, w, at))
	}
	if r.Not != nil && !c.excludes(w, r.Not) {
		found = walk.Join(found, added("not", at))
	}
	if r.If != nil {
		found = walk.Join(found, c.readsConditional(r, w, at))
	}
	return found
}

func added(keyword string, at *walk.Path) findings {
	return at.Finding(RuleConstraintAdded, "the reader's %q may refuse values that the writer allows", keyword)
}

// branchFor finds a branch that reads a case. If there is none, it gives the findings of the closest that may be meant.
func (c *comparison) branchFor(branches []*node, w writerCase, at *walk.Path) (index int, closest findings) {
	for i, branch := range branches {
		if c.isEmpty(w.with(branch), w.kind, emptinessDepth) {
			continue
		}
		found := c.reads(branch, w.all, w.kind, at)
		if len(found) == 0 {
			return i, nil
		}
		if closest == nil || len(found) < len(closest) {
			closest = found
		}
	}
	if closest == nil {
		closest = at.Finding(RuleBranchMissing, "the writer allows %s that none of the reader's branches accepts", kindNames[w.kind])
	}
	return -1, closest
}

func (c *comparison) readsOneOf(branches []*node, w writerCase, at *walk.Path) findings {
	chosen, missing := c.branchFor(branches, w, at)
	if chosen < 0 {
		return missing
	}
	for i, branch := range branches {
		if i != chosen && !c.excludes(w, branch) {
			return at.Finding(RuleBranchesOverlap, "a value of the writer may match both branches %d and %d of the reader's oneOf: "+
				"tell them apart by a required const, or use anyOf", min(i, chosen)+1, max(i, chosen)+1)
		}
	}
	return nil
}

func (c *comparison) readsConditional(r *node, w writerCase, at *walk.Path) (found findings) {
	whenTrue, whenFalse := w.with(r.If), w.with()
	for _, n := range w.all {
		if n.If != nil && c.same(r.If, n.If) {
			whenTrue, whenFalse = append(whenTrue, cmp.Or(n.Then, anything)), append(whenFalse, cmp.Or(n.Else, anything))
		}
	}
	if r.Then != nil {
		found = c.reads(r.Then, whenTrue, w.kind, at)
	}
	if r.Else != nil && len(c.reads(r.If, w.all, w.kind, at)) > 0 {
		found = walk.Join(found, c.reads(r.Else, whenFalse, w.kind, at))
	}
	return found
}
