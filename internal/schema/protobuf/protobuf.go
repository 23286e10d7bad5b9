// Package protobuf parses Protobuf schemas, compares them, and turns their payloads into JSON and back.
// A schema is one file, given as text or as a FileDescriptorProto in base64. Its imports are references or are built in.
package protobuf

import (
	"encoding/base64"
	"fmt"

	"github.com/silt/silt/internal/schema"
)

// Schema is a parsed Protobuf schema.
type Schema struct {
	*compiled
	text, normalized string
}

// Parse parses a source whose references are resolved.
func Parse(source schema.Source) (_ *Schema, err error) {
	defer refuseOnPanic(&err)
	references, err := referenceTexts(source)
	if err != nil {
		return nil, err
	}
	s := &Schema{}
	if s.compiled, s.text, err = compile(source.Text, references); err != nil {
		return nil, err
	}
	if s.normalized, err = s.print(sorted(s.source)); err != nil {
		return nil, err
	}
	return s, nil
}

// referenceTexts returns the text for each import path. If two references have one path, the last wins,
// so that the schema's own choice of version comes before that of a file which it imports.
func referenceTexts(source schema.Source) (map[string]string, error) {
	indirect, err := source.Dependencies()
	if err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for _, references := range [][]schema.Reference{indirect, source.References} {
		for _, reference := range references {
			texts[reference.Name] = reference.Source.Text
		}
	}
	return texts, nil
}

// refuseOnPanic makes an error of a panic in a Protobuf library. The libraries trust descriptors, and these come from users:
// one can declare a google.protobuf.Timestamp that lacks the fields of the real one.
func refuseOnPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Protobuf library cannot handle this schema: %v", cause)
	}
}

// Format implements [schema.Schema].
func (s *Schema) Format() schema.Format { return schema.Protobuf }

// Text implements [schema.Schema]. It is printed from the descriptor, so it has no comments, and names types in full.
func (s *Schema) Text() string { return s.text }

// Normalized implements [schema.Schema]. It sorts imports, fields and enum values.
func (s *Schema) Normalized() string { return s.normalized }

// Serialized returns the schema as a FileDescriptorProto in base64.
func (s *Schema) Serialized() string { return base64.StdEncoding.EncodeToString(s.serialized) }

// Encode implements [schema.Schema], for the schema's first message.
func (s *Schema) Encode(json []byte) ([]byte, error) { return s.EncodeMessage("", json) }
