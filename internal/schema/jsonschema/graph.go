package jsonschema

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxChain bounds how many schemas apply to one value through each other, by $ref, allOf and the like.
const maxChain = 64

// These stand for the schemas true and false where the library has no node.
var (
	anything = &node{Bool: new(true)}
	nothing  = &node{Bool: new(false)}
)

type nodeInfo struct {
	edges     []edge            // In the order of their labels.
	signature [sha256.Size]byte // Of the node's own assertions and its edges' labels.
	chain     int               // The longest chain of edges in place from here, counting this node. It is -1 while being measured.
}

// An edge leads to a subschema.
type edge struct {
	label   string
	to      *node
	inPlace bool // The subschema applies to the same value, and not to a part of it.
}

// prepare describes and meters every node.
func (s *Schema) prepare(starts []*node) error {
	s.nodes = map[*node]*nodeInfo{}
	var order []*node
	for queue := starts; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if s.nodes[n] != nil {
			continue
		}
		if n.DraftVersion < 2019 && n.Ref != nil {
			// These drafts ignore all that stands beside a $ref, but the library keeps a few keywords.
			n.Const, n.Contains, n.PropertyNames, n.If, n.Then, n.Else = nil, nil, nil, nil, nil, nil
		}
		edges := edgesOf(n)
		s.nodes[n], order = &nodeInfo{edges: edges, signature: signatureOf(n, edges)}, append(order, n)
		for _, e := range edges {
			queue = append(queue, e.to)
		}
		if n.Bool == nil {
			s.meter(n)
		}
	}
	for _, n := range order {
		if err := s.measureChain(n); err != nil {
			return err
		}
	}
	s.hasDynamicScope = hasDynamicScope(order)
	return nil
}

func (s *Schema) measureChain(n *node) error {
	info := s.nodes[n]
	if info.chain < 0 {
		return fmt.Errorf("%.200q refers to itself without going into a property or an item", withoutBase(n.Location))
	}
	if info.chain > 0 {
		return nil
	}
	info.chain = -1
	longest := 0
	for _, e := range info.edges {
		if !e.inPlace {
			continue
		}
		if err := s.measureChain(e.to); err != nil {
			return err
		}
		longest = max(longest, s.nodes[e.to].chain)
	}
	if info.chain = longest + 1; info.chain > maxChain {
		return fmt.Errorf("more than %d schemas in a row apply to one value", maxChain)
	}
	return nil
}

// hasDynamicScope reports whether two nodes compete for a dynamic reference. If none do, each acts as a $ref.
func hasDynamicScope(nodes []*node) bool {
	anchors, recursive := map[string]bool{}, false
	for _, n := range nodes {
		if n.DynamicAnchor != "" && anchors[n.DynamicAnchor] || n.RecursiveAnchor && recursive {
			return true
		}
		anchors[n.DynamicAnchor], recursive = true, recursive || n.RecursiveAnchor
	}
	return false
}

// conjuncts returns the schemas that a value must satisfy whenever it satisfies n.
func conjuncts(n *node) []*node {
	all := append([]*node{n.Ref, n.RecursiveRef}, n.AllOf...)
	if n.DynamicRef != nil {
		all = append(all, n.DynamicRef.Ref)
	}
	return slices.DeleteFunc(all, func(n *node) bool { return n == nil })
}

func edgesOf(n *node) (edges []edge) {
	add := func(label string, inPlace bool, targets ...*node) {
		for i, to := range targets {
			if to != nil {
				edges = append(edges, edge{label + "/" + strconv.Itoa(i), to, inPlace})
			}
		}
	}
	add("allOf", true, conjuncts(n)...)
	add("anyOf", true, n.AnyOf...)
	add("oneOf", true, n.OneOf...)
	add("not", true, n.Not)
	add("if", true, n.If, n.Then, n.Else)
	for name, schemas := range dependentSchemas(n) {
		add("dependentSchemas/"+name, true, schemas...)
	}
	for name, property := range n.Properties {
		add("properties/"+name, false, property)
	}
	for pattern, property := range n.PatternProperties {
		add("patternProperties/"+pattern.String(), false, property)
	}
	prefix, rest := itemsOf(n)
	add("prefixItems", false, prefix...)
	add("others", false, rest, n.Contains, n.UnevaluatedItems, asNode(n.AdditionalProperties), n.PropertyNames, n.UnevaluatedProperties)
	slices.SortFunc(edges, func(a, b edge) int { return strings.Compare(a.label, b.label) })
	return edges
}

func signatureOf(n *node, edges []edge) [sha256.Size]byte {
	parts := []any{
		n.Bool, n.Types, n.Enum, n.Const != nil, n.Const, formatOf(n), patternOf(n), n.MinLength, n.MaxLength,
		n.Minimum, n.Maximum, n.ExclusiveMinimum, n.ExclusiveMaximum, n.MultipleOf,
		n.MinItems, n.MaxItems, n.UniqueItems, n.MinContains, n.MaxContains, n.Contains != nil && n.DraftVersion >= 2020,
		n.MinProperties, n.MaxProperties, slices.Sorted(slices.Values(n.Required)), dependentRequired(n),
	}
	for _, e := range edges {
		parts = append(parts, e.label)
	}
	text, _ := json.Marshal(parts) // All of the parts came from JSON.
	return sha256.Sum256(text)
}

// asNode converts a keyword that the library keeps as a boolean or a schema. It returns nil for anything else.
func asNode(keyword any) *node {
	switch keyword {
	case true:
		return anything
	case false:
		return nothing
	}
	n, _ := keyword.(*node)
	return n
}

// itemsOf returns the schemas of an array's first items, and that of the rest or nil, whatever the draft.
func itemsOf(n *node) (prefix []*node, rest *node) {
	switch items := n.Items.(type) {
	case *node:
		return nil, items
	case []*node:
		return items, asNode(n.AdditionalItems)
	}
	return n.PrefixItems, n.Items2020
}

func dependentSchemas(n *node) map[string][]*node {
	all := map[string][]*node{}
	for name, dependency := range n.Dependencies {
		if dependent, ok := dependency.(*node); ok {
			all[name] = append(all[name], dependent)
		}
	}
	for name, dependent := range n.DependentSchemas {
		all[name] = append(all[name], dependent)
	}
	return all
}

func dependentRequired(n *node) map[string][]string {
	all := map[string][]string{}
	for name, dependency := range n.Dependencies {
		if names, ok := dependency.([]string); ok {
			all[name] = append(all[name], names...)
		}
	}
	for name, names := range n.DependentRequired {
		all[name] = append(all[name], names...)
	}
	return all
}

func formatOf(n *node) string {
	if n.Format == nil {
		return ""
	}
	return n.Format.Name
}

func patternOf(n *node) string {
	if n.Pattern == nil {
		return ""
	}
	return n.Pattern.String()
}
