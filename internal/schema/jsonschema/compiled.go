package jsonschema

import lib "github.com/santhosh-tekuri/jsonschema/v6"

// Compiled returns the library's form of the schema, with its references followed. It is only for reading:
// a validation that does not go through this package would have no budget.
func (s *Schema) Compiled() *lib.Schema { return s.root }
