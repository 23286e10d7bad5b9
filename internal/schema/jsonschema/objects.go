package jsonschema

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/schema/internal/walk"
)

func (c *comparison) readsObjects(r *node, w writerCase, at *walk.Path) findings {
	found := readsSizes(r, w, at)
	required, names := map[string]bool{}, slices.Collect(maps.Keys(r.Properties))
	var nameSchemas []*node
	for _, n := range w.all {
		for _, name := range n.Required {
			required[name] = true
		}
		names = slices.AppendSeq(names, maps.Keys(n.Properties))
		nameSchemas = append(nameSchemas, cmp.Or(n.PropertyNames, anything))
	}
	for _, name := range r.Required {
		if c.SpendText(len(name)) && !required[name] {
			found = walk.Join(found, at.Field(name).Finding(RuleRequiredAdded, "the reader requires the property, and the writer does not"))
		}
	}
	c.Spend(len(names) + len(required))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if c.Spend(len(w.all)) {
			found = walk.Join(found, c.readsProperty(r, w, name, at.Field(name)))
		}
	}
	if r.PropertyNames != nil && len(c.reads(r.PropertyNames, nameSchemas, kindString, at)) > 0 {
		found = walk.Join(found, added("propertyNames", at))
	}
	found = walk.Join(found, c.readsUnnamed(r, w, at.Field("*")))
	return walk.Join(found, c.readsDependencies(r, w, required, at))
}

// property returns the schemas that a node certainly gives to a property, and those that it may give.
func (c *comparison) property(n *node, name string) (certain, possible []*node) {
	if declared := n.Properties[name]; declared != nil {
		certain = append(certain, declared)
	}
	for _, p := range patternsOf(n) {
		var matched bool
		if err := p.owner.metered(&c.Budget, func() { matched = p.MatchString(name) }); err != nil {
			possible = append(possible, n.PatternProperties[p])
		} else if matched {
			certain = append(certain, n.PatternProperties[p])
		}
	}
	if len(certain) > 0 {
		return certain, possible
	}
	rest, exempt, sure := c.rest(n)
	switch {
	case slices.ContainsFunc(exempt, func(part *node) bool { return part.Properties[name] != nil }):
		return nil, possible
	case sure && len(possible) == 0:
		return []*node{rest}, nil
	}
	return nil, append(possible, rest)
}

func patternsOf(n *node) (patterns []*pattern) {
	for p := range n.PatternProperties {
		patterns = append(patterns, p.(*pattern))
	}
	slices.SortFunc(patterns, func(a, b *pattern) int { return strings.Compare(a.source, b.source) })
	return patterns
}

// rest returns the schema for the properties that a node neither names nor matches. If that is unevaluatedProperties,
// the properties of the exempt nodes are not among them, and it is certain to apply only if nothing else can evaluate one.
func (c *comparison) rest(n *node) (rest *node, exempt []*node, certain bool) {
	if n.AdditionalProperties != nil || n.UnevaluatedProperties == nil {
		return cmp.Or(asNode(n.AdditionalProperties), anything), nil, true
	}
	exempt, certain = []*node{n}, true
	for i := 0; i < len(exempt) && c.Spend(1+len(c.edges(exempt[i]))/8); i++ {
		part := exempt[i]
		if len(part.AnyOf)+len(part.OneOf)+len(part.Dependencies)+len(part.DependentSchemas) > 0 || part.If != nil ||
			i > 0 && (len(part.PatternProperties) > 0 || part.AdditionalProperties != nil || part.UnevaluatedProperties != nil) {
			certain = false
		}
		exempt = append(exempt, conjuncts(part)...)
	}
	return n.UnevaluatedProperties, exempt, certain
}

// writtenProperty returns schemas that a case's property satisfies whenever it is present.
func (c *comparison) writtenProperty(w writerCase, name string) (all []*node) {
	for _, n := range w.all {
		c.SpendText(len(name))
		certain, _ := c.property(n, name)
		all = append(all, certain...)
	}
	return slices.DeleteFunc(all, func(n *node) bool { return n == anything })
}

func (c *comparison) readsProperty(r *node, w writerCase, name string, at *walk.Path) (found findings) {
	written := c.writtenProperty(w, name)
	certain, possible := c.property(r, name)
	for _, read := range slices.Concat(certain, possible) {
		more := c.reads(read, written, allKinds, at)
		switch {
		case len(more) > 0 && kindsOf(read) == 0:
			return at.Finding(RulePropertyRemoved, "the writer allows the property, and the reader forbids it")
		case len(more) > 0 && !w.any(func(n *node) bool { return n.Properties[name] != nil }):
			return at.Finding(RulePropertyAdded, "the reader restricts a property that the writer does not name, and so may hold other values: "+
				`properties can be added to an object that has "additionalProperties": false`)
		}
		found = walk.Join(found, more)
	}
	return found
}

// readsUnnamed checks the properties that neither side names.
func (c *comparison) readsUnnamed(r *node, w writerCase, at *walk.Path) (found findings) {
	matched := map[string]bool{}
	for _, p := range patternsOf(r) {
		matched[p.source] = true
		if !c.readsUnnamedOf(r.PatternProperties[p], w, p.source, nil) {
			found = walk.Join(found, at.Finding(RuleAdditionalNarrowed, "the reader allows less than the writer in properties that match %.100q", p.source))
		}
	}
	if rest, _, _ := c.rest(r); !c.readsUnnamedOf(rest, w, "", matched) {
		found = walk.Join(found, at.Finding(RuleAdditionalNarrowed, "the reader allows less than the writer in properties that neither names"))
	}
	return found
}

// readsUnnamedOf reports whether read accepts the unnamed properties of a case
// whose names match one pattern, if that is given, and none of some others.
func (c *comparison) readsUnnamedOf(read *node, w writerCase, matching string, unmatched map[string]bool) bool {
	fails := func(written *node) bool { return len(c.reads(read, []*node{written}, allKinds, nil)) > 0 }
	return !fails(anything) || w.any(func(n *node) bool {
		rest, _, certain := c.rest(n)
		if !certain {
			rest = anything
		}
		alternatives := []*node{rest}
		c.Spend(len(n.PatternProperties))
		for _, p := range patternsOf(n) {
			if matching != "" && p.source == matching {
				return !fails(n.PatternProperties[p])
			}
			if !unmatched[p.source] {
				alternatives = append(alternatives, n.PatternProperties[p])
			}
		}
		return !slices.ContainsFunc(alternatives, fails)
	})
}

func (c *comparison) readsDependencies(r *node, w writerCase, required map[string]bool, at *walk.Path) (found findings) {
	names, schemas := dependentRequired(r), dependentSchemas(r)
	triggers := slices.AppendSeq(slices.Collect(maps.Keys(names)), maps.Keys(schemas))
	slices.Sort(triggers)
	for _, trigger := range slices.Compact(triggers) {
		if c.isEmpty(c.writtenProperty(w, trigger), allKinds, 0) {
			continue
		}
		present, written := map[string]bool{trigger: true}, w.with()
		for _, n := range w.all {
			c.Spend(len(n.Dependencies) + len(n.DependentRequired) + len(n.DependentSchemas))
			for _, name := range dependentRequired(n)[trigger] {
				present[name] = true
			}
			written = append(written, dependentSchemas(n)[trigger]...)
		}
		for _, name := range names[trigger] {
			if c.Spend(1) && !present[name] && !required[name] {
				found = walk.Join(found, at.Field(name).Finding(RuleRequiredAdded, "the reader requires the property beside %.100q, and the writer does not", trigger))
			}
		}
		for _, dependent := range schemas[trigger] {
			found = walk.Join(found, c.reads(dependent, written, kindObject, at))
		}
	}
	return found
}
