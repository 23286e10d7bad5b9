package jsonschema

import (
	"cmp"
	"slices"

	"github.com/silt/silt/internal/schema/internal/walk"
)

func (c *comparison) readsArrays(r *node, w writerCase, at *walk.Path) findings {
	found := readsSizes(r, w, at)
	_, most := sizesOf(w)
	if r.UniqueItems && most > 1 && !w.any(func(n *node) bool { return n.UniqueItems }) {
		found = walk.Join(found, added("uniqueItems", at))
	}
	if r.Contains != nil && !w.any(func(n *node) bool { return c.readsContains(r, n) }) {
		found = walk.Join(found, added("contains", at))
	}
	// All items past the longest prefix are alike, so the first of them stands for the rest.
	longest := 0
	for _, n := range w.with(r) {
		prefix, _ := itemsOf(n)
		longest = max(longest, len(prefix))
	}
	for i := 0; i <= longest && i < most && c.Spend(len(w.all)); i++ {
		var written []*node
		for _, n := range w.all {
			if item, certain := c.item(n, i); certain {
				written = append(written, item)
			}
		}
		itemAt := at.Item(i)
		if i == longest {
			itemAt = at.Items()
		}
		read, _ := c.item(r, i)
		found = walk.Join(found, c.reads(read, written, allKinds, itemAt))
	}
	return found
}

// item returns the schema that a node gives to an item. It is not certain to apply if it is unevaluatedItems,
// and another keyword may have evaluated the item.
func (c *comparison) item(n *node, index int) (item *node, certain bool) {
	prefix, rest := itemsOf(n)
	switch {
	case index < len(prefix):
		return prefix[index], true
	case rest != nil || n.UnevaluatedItems == nil:
		return cmp.Or(rest, anything), true
	}
	return n.UnevaluatedItems, n.Contains == nil && !slices.ContainsFunc(c.edges(n), func(e edge) bool { return e.inPlace })
}

func (c *comparison) readsContains(r, w *node) bool {
	one := new(1)
	switch {
	case w.Contains == nil || *cmp.Or(w.MinContains, one) < *cmp.Or(r.MinContains, one):
		return false
	case r.MaxContains != nil:
		return w.MaxContains != nil && *w.MaxContains <= *r.MaxContains && c.same(r.Contains, w.Contains)
	}
	return len(c.reads(r.Contains, []*node{w.Contains}, allKinds, nil)) == 0
}
