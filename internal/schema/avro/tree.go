package avro

import (
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

// Type returns the type of a whole value. The caller must not change it.
func (s *Schema) Type() *Type { return s.root }

// DecodeFirst is like [Schema.Decode] for a value of this type at the start of data. It also returns the bytes after it.
func (t *Type) DecodeFirst(data []byte) (json, rest []byte, err error) {
	d := decoder{rest: data, budget: walk.ForValue(len(data))}
	v := d.decode(t, nil)
	if d.err != nil {
		return nil, nil, d.err
	}
	return jsontree.Append(nil, v), d.rest, nil
}
