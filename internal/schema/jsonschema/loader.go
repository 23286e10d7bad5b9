package jsonschema

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
)

// These limits cover a schema together with its references. The library's time grows with the square of the first.
const (
	maxSubschemas     = 10_000 // Every object and boolean counts, since a $ref can make a schema of any.
	maxLocationBytes  = 4_000  // Of an $id, or of the JSON pointer to a subschema.
	maxDynamicAnchors = 16
)

// A loader is the library's only source of documents. It holds a schema and its references.
type loader struct {
	root           any
	references     []document
	subschemas     int
	dynamicAnchors []string // Their URLs.
}

type document struct {
	name, id, normalized string
	tree                 any
}

func newLoader(root any, references []schema.Reference) (*loader, error) {
	l, texts := &loader{root: root}, map[string]string{}
	for _, ref := range references {
		tree, err := jsontree.Parse([]byte(ref.Source.Text))
		if err != nil {
			return nil, fmt.Errorf("reference %.200q: %w", ref.Name, err)
		}
		d := document{name: strings.TrimSuffix(ref.Name, "#"), normalized: normalize(tree), tree: tree}
		if object, ok := tree.(*jsontree.Object); ok {
			d.id, _ = cmp.Or(object.Values["$id"], object.Values["id"]).(string) // Draft 4 has no dollar sign.
		}
		if text, taken := texts[d.name]; taken && text != d.normalized {
			return nil, fmt.Errorf("two different references have the name %.200q", ref.Name)
		}
		texts[d.name], l.references = d.normalized, append(l.references, d)
	}
	return l, nil
}

// String returns a text that is equal for loaders of the same documents.
func (l *loader) String() string {
	all := []any{normalize(l.root)}
	for _, d := range l.references {
		all = append(all, d.name, d.normalized)
	}
	return string(jsontree.Append(nil, all))
}

// Load implements the library's URLLoader.
func (l *loader) Load(location string) (any, error) {
	tree, found := l.find(location)
	if !found {
		return nil, fmt.Errorf("%.200q is not one of the schema's references, and no file or URL is ever opened", withoutBase(location))
	}
	if err := l.measure(tree, location+"#"); err != nil {
		return nil, err
	}
	return unordered(tree), nil
}

// find returns the document that a URL names. The library has already resolved a relative $ref
// against the $id around it, so a relative name matches the end of the URL.
func (l *loader) find(location string) (tree any, found bool) {
	if location == rootURL {
		return l.root, true
	}
	if unescaped, err := url.PathUnescape(location); err == nil {
		location = unescaped
	}
	longest := 0
	for _, d := range l.references {
		if d.name == location {
			return d.tree, true
		}
		for _, name := range []string{d.name, strings.TrimSuffix(d.id, "#")} {
			end := path.Clean("/" + name)
			if name != "" && len(end) > longest && (name == location || strings.HasSuffix(location, end)) {
				tree, longest = d.tree, len(end)
			}
		}
	}
	return tree, longest > 0
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace

// measure counts a document against the limits, and notes its dynamic anchors.
func (l *loader) measure(tree any, location string) error {
	if len(location) > maxLocationBytes {
		return fmt.Errorf("the path to a part of the schema has more than %d bytes", maxLocationBytes)
	}
	switch tree := tree.(type) {
	case bool:
		l.subschemas++
	case []any:
		for i, item := range tree {
			if err := l.measure(item, location+"/"+strconv.Itoa(i)); err != nil {
				return err
			}
		}
	case *jsontree.Object:
		l.subschemas++
		for _, key := range tree.Keys {
			if err := l.measureMember(key, tree.Values[key], location); err != nil {
				return err
			}
		}
	}
	if l.subschemas > maxSubschemas {
		return fmt.Errorf("the schema and its references have more than %d objects and booleans", maxSubschemas)
	}
	return nil
}

func (l *loader) measureMember(key string, value any, location string) error {
	text, isString := value.(string)
	switch {
	case (key == "$id" || key == "id") && len(text) > maxLocationBytes:
		return fmt.Errorf("an %s has more than %d bytes", key, maxLocationBytes)
	case key == "$dynamicAnchor" && isString:
		l.dynamicAnchors = append(l.dynamicAnchors, location)
		if len(l.dynamicAnchors) > maxDynamicAnchors {
			return fmt.Errorf("the schema and its references have more than %d dynamic anchors", maxDynamicAnchors)
		}
	}
	return l.measure(value, location+"/"+url.PathEscape(escapePointer(key)))
}
