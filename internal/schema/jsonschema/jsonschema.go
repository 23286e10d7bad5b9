// Package jsonschema parses JSON Schemas of drafts 4 to 2020-12, compares them, and validates payloads.
package jsonschema

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	lib "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

// A node is a schema or one of its subschemas.
type node = lib.Schema

// The library needs a URL for each document. Nothing is ever fetched from one.
const (
	baseURL    = "schema://registry/"
	rootURL    = baseURL + "~root"
	negatedURL = baseURL + "~negated"
)

// Schema is a parsed JSON Schema.
type Schema struct {
	root, negated    *node
	nodes            map[*node]*nodeInfo
	text, normalized string
	documents        string // The normalized texts of the schema and its references.
	hasDynamicScope  bool   // What some reference means depends on the way to it.

	// The library cannot pass a budget through a validation, so validations take turns with this one.
	validating sync.Mutex
	budget     *walk.Budget
}

// Parse parses a JSON Schema, which is of draft 7 unless it says otherwise. A $ref can lead only to the source's references.
func Parse(source schema.Source) (*Schema, error) {
	dependencies, err := source.Dependencies()
	if err != nil {
		return nil, err
	}
	tree, err := jsontree.Parse([]byte(source.Text))
	if err != nil {
		return nil, err
	}
	s := &Schema{text: string(jsontree.Append(nil, tree)), normalized: normalize(tree)}
	documents, err := newLoader(tree, dependencies)
	if err != nil {
		return nil, err
	}
	s.documents = documents.String()
	if err := s.compile(documents); err != nil {
		return nil, err
	}
	return s, nil
}

func normalize(tree any) string { return string(jsontree.Append(nil, jsontree.Sorted(tree))) }

func (s *Schema) compile(documents *loader) (err error) {
	c := lib.NewCompiler()
	c.DefaultDraft(lib.Draft7)
	c.UseLoader(documents)
	c.UseRegexpEngine(s.parsePattern)
	if s.root, err = c.Compile(rootURL); err != nil {
		return explainCompilation(err)
	}
	if err := c.AddResource(negatedURL, map[string]any{"not": map[string]any{"$ref": rootURL}}); err != nil {
		return err
	}
	if s.negated, err = c.Compile(negatedURL); err != nil {
		return err
	}
	// A dynamic anchor can be reached without any reference that names its place.
	starts := []*node{s.root}
	for _, location := range documents.dynamicAnchors {
		if anchor, err := c.Compile(location); err == nil {
			starts = append(starts, anchor)
		}
	}
	return s.prepare(starts)
}

func explainCompilation(err error) error {
	if load, ok := errors.AsType[*lib.LoadURLError](err); ok {
		return load.Err
	}
	if invalid, ok := errors.AsType[*lib.SchemaValidationError](err); ok {
		return fmt.Errorf("not a valid JSON Schema: %w", explainValidation(invalid.Err))
	}
	return fmt.Errorf("not a valid JSON Schema: %.300s", withoutBase(err.Error()))
}

var withoutBase = strings.NewReplacer(rootURL, "", baseURL, "").Replace

// Format implements [schema.Schema].
func (s *Schema) Format() schema.Format { return schema.JSON }

// Text implements [schema.Schema]. It is the source without white space.
func (s *Schema) Text() string { return s.text }

// Normalized implements [schema.Schema]. It sorts the keys of every object.
func (s *Schema) Normalized() string { return s.normalized }

// Decode implements [schema.Schema]. It does not validate, so that a record that breaks its schema can still be seen.
func (s *Schema) Decode(payload []byte) ([]byte, error) {
	tree, err := jsontree.Parse(payload)
	if err != nil {
		return nil, err
	}
	return jsontree.Append(nil, tree), nil
}

// Encode implements [schema.Schema]. The payload is the value without white space, if the schema accepts it.
func (s *Schema) Encode(text []byte) ([]byte, error) {
	tree, err := jsontree.Parse(text)
	if err != nil {
		return nil, err
	}
	if err := s.check(unordered(tree), walk.ForValue(len(text))); err != nil {
		return nil, err
	}
	return jsontree.Append(nil, tree), nil
}

// unordered returns a tree in the form that the library takes.
func unordered(tree any) any {
	switch tree := tree.(type) {
	case []any:
		array := make([]any, len(tree))
		for i, item := range tree {
			array[i] = unordered(item)
		}
		return array
	case *jsontree.Object:
		object := make(map[string]any, len(tree.Keys))
		for key, value := range tree.Values {
			object[key] = unordered(value)
		}
		return object
	}
	return tree
}
