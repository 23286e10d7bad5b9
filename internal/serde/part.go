package serde

import (
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema"
)

// Newer serializers can name a schema in one of these headers, and then put nothing before the key or the value.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// A Part is a record's key or its value, with the value of its last KeyHeader or ValueHeader if it has one.
type Part struct{ Data, Header []byte }

// A Name is how a record names its schema. One of its fields is zero.
type Name struct {
	ID   int32
	GUID uuid.UUID
}

func (n Name) String() string {
	if n.ID == 0 {
		return n.GUID.String()
	}
	return strconv.Itoa(int(n.ID))
}

// Name returns the schema that a part names, if it names one.
func (p Part) Name() (_ Name, named bool) {
	name, _ := p.frame()
	return name, name != Name{} && p.Data != nil
}

// frame returns the name and what follows it. That is Protobuf's index path in a header, and otherwise the payload.
// No schema has the id 0, so a small number in eight bytes, which is a usual key, names none.
func (p Part) frame() (name Name, rest []byte) {
	const guidMark, guidEnd = 1, 1 + len(uuid.Nil)
	switch {
	case p.Header == nil:
		name.ID, rest, _ = schema.Unframe(p.Data)
	case len(p.Header) >= guidEnd && p.Header[0] == guidMark:
		name.GUID, rest = uuid.UUID(p.Header[1:guidEnd]), p.Header[guidEnd:]
	default:
		name.ID, rest, _ = schema.Unframe(p.Header)
	}
	return name, rest
}

// Payload returns what the named schema decodes. For Protobuf it begins with the index path, even if that came in the header.
func (p Part) Payload() []byte {
	_, rest := p.frame()
	if p.Header == nil {
		return rest
	}
	return slices.Concat(rest, p.Data)
}
