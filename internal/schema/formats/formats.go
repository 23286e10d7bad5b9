// Package formats parses a schema of any format.
package formats

import (
	"fmt"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/avro"
	"github.com/silt/silt/internal/schema/jsonschema"
	"github.com/silt/silt/internal/schema/protobuf"
)

// Parse parses a source whose references are resolved. Any error means that the schema is invalid or past a limit.
func Parse(source schema.Source) (schema.Schema, error) {
	switch source.Format {
	case schema.Avro:
		return storable(avro.Parse(source))
	case schema.Protobuf:
		return storable(protobuf.Parse(source))
	case schema.JSON:
		return storable(jsonschema.Parse(source))
	default:
		return nil, fmt.Errorf("%.40q is not a schema type", source.Format)
	}
}

// storable refuses a schema whose stored text would be too long to parse again.
func storable(s schema.Schema, err error) (schema.Schema, error) {
	if err != nil {
		return nil, err
	}
	if size := max(len(s.Text()), len(s.Normalized())); size > schema.MaxTextBytes {
		return nil, fmt.Errorf("the schema has %d bytes as it is stored, and the limit is %d", size, schema.MaxTextBytes)
	}
	return s, nil
}
