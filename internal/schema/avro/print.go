package avro

import (
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/schema/internal/jsontree"
)

// A printer writes a schema's stored text. What it writes decides identities, and so must never change.
type printer struct {
	undefined map[*Type]bool // The named types to write in full when they are next met. The others are written as names.
	normalize bool
}

func plainText(root *Type, own map[*Type]bool) string {
	return printer{undefined: maps.Clone(own)}.text(root)
}

func normalizedText(root *Type, own map[*Type]bool) string {
	return printer{undefined: maps.Clone(own), normalize: true}.text(root)
}

// definition returns a text of one named type, in which other named types are only names.
func definition(t *Type) string { return normalizedText(t, map[*Type]bool{t: true}) }

func (p printer) text(t *Type) string { return string(jsontree.Append(nil, p.tree(t, ""))) }

func (p printer) tree(t *Type, namespace string) any {
	switch {
	case t.Kind == Union:
		branches := make([]any, len(t.Branches))
		for i, branch := range t.Branches {
			branches[i] = p.tree(branch, namespace)
		}
		return branches
	case p.undefined[t]:
		delete(p.undefined, t)
		return p.named(t, namespace)
	case t.Name != "":
		return relativeName(t.Name, namespace)
	}
	o := &jsontree.Object{}
	o.Set("type", string(t.Kind))
	switch t.Kind {
	case Array:
		o.Set("items", p.tree(t.Element, namespace))
	case Map:
		o.Set("values", p.tree(t.Element, namespace))
	}
	p.copyOthers(o, t.attributes)
	if len(o.Keys) == 1 {
		return string(t.Kind)
	}
	return o
}

// relativeName leaves out a name's namespace if that is the enclosing one, and the rest could not be taken for a kind.
func relativeName(full, namespace string) string {
	if own, name := splitName(full); own == namespace && !isPrimitive(name) {
		return name
	}
	return full
}

func (p printer) named(t *Type, enclosing string) any {
	namespace, name := splitName(t.Name)
	o := &jsontree.Object{}
	p.copy(o, t.attributes, "type")
	o.Set("name", name)
	if namespace != enclosing {
		o.Set("namespace", namespace)
	}
	p.copy(o, t.attributes, "doc")
	switch t.Kind {
	case Record:
		fields := make([]any, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = p.field(f, namespace)
		}
		o.Set("fields", fields)
	case Enum:
		p.copy(o, t.attributes, "symbols", "default")
	default:
		p.copy(o, t.attributes, "size")
	}
	p.copyOthers(o, t.attributes, "namespace", "aliases")
	p.copyAliases(o, t.attributes)
	return o
}

func (p printer) field(f *Field, namespace string) any {
	o := &jsontree.Object{}
	o.Set("name", f.Name)
	o.Set("type", p.tree(f.Type, namespace))
	p.copy(o, f.attributes, "doc", "default")
	if f.attributes.Values["order"] != "ascending" {
		p.copy(o, f.attributes, "order")
	}
	p.copyOthers(o, f.attributes, "order", "aliases")
	p.copyAliases(o, f.attributes)
	return o
}

func (p printer) copy(to, from *jsontree.Object, keys ...string) {
	for _, key := range keys {
		v, has := from.Values[key]
		if p.normalize {
			v = jsontree.Sorted(v)
		}
		if has {
			to.Set(key, v)
		}
	}
}

// copyOthers copies the attributes that have not been written yet.
func (p printer) copyOthers(to, from *jsontree.Object, except ...string) {
	keys := slices.DeleteFunc(slices.Clone(from.Keys), func(key string) bool {
		_, written := to.Values[key]
		return written || slices.Contains(except, key)
	})
	if p.normalize {
		slices.Sort(keys)
	}
	p.copy(to, from, keys...)
}

func (p printer) copyAliases(to, from *jsontree.Object) {
	aliases, _ := from.Values["aliases"].([]any)
	if p.normalize {
		aliases = slices.SortedFunc(slices.Values(aliases), func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
	}
	if len(aliases) > 0 {
		to.Set("aliases", aliases)
	}
}
