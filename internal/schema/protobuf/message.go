package protobuf

import (
	"encoding/binary"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Split returns the message that a payload says it holds, and the bytes of that message.
func (s *Schema) Split(payload []byte) (protoreflect.MessageDescriptor, []byte, error) {
	return s.splitIndexPath(payload)
}

// DecodeMessage is like [Schema.Decode] for the bytes of any message that the schema declares or imports.
func (s *Schema) DecodeMessage(message protoreflect.MessageDescriptor, data []byte) ([]byte, error) {
	// An index path is relative to the file that declares the message.
	declaring := *s.compiled
	declaring.file = message.ParentFile()
	path := indexPath(message)
	payload := binary.AppendVarint(nil, int64(len(path)))
	for _, index := range path {
		payload = binary.AppendVarint(payload, int64(index))
	}
	return (&Schema{compiled: &declaring}).Decode(append(payload, data...))
}
