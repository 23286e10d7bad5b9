package protobuf

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/silt/silt/internal/schema/internal/walk"
)

var (
	errNoMessages = errors.New("the schema declares no message")
	errIndexPath  = errors.New("the record's index path names no message of the schema")
)

// Decode implements [schema.Schema], by Protobuf's JSON mapping. Fields have the names that the schema gives them.
// A field that holds its zero value is shown too, unless there are too many of those for the size of the payload.
func (s *Schema) Decode(payload []byte) (_ []byte, err error) {
	defer refuseOnPanic(&err)
	descriptor, data, err := s.splitIndexPath(payload)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	meter := nameMeter{set: walk.ForValue(len(payload)), unset: walk.ForValue(len(payload))}
	if err := unmarshal(data, message, s.types, meter.visit); err != nil {
		return nil, fmt.Errorf("the record is not a %s: %w", descriptor.FullName(), err)
	}
	text, err := protojson.MarshalOptions{Resolver: s.types, UseProtoNames: true, EmitDefaultValues: meter.unset >= 0}.Marshal(message)
	if err != nil {
		return nil, fmt.Errorf("show a %s as JSON: %w", descriptor.FullName(), err)
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, text) // The library varies its spaces from one build to the next.
	return compact.Bytes(), err
}

// splitIndexPath returns the message that a payload says it holds, and the bytes of that message.
func (c *compiled) splitIndexPath(payload []byte) (protoreflect.MessageDescriptor, []byte, error) {
	if c.file.Messages().Len() == 0 {
		return nil, nil, errNoMessages
	}
	if path, data, ok := cutIndexPath(payload); ok {
		// Confluent's JavaScript serializer does not count the entries of maps, and the Python one does.
		for _, countEntries := range []bool{true, false} {
			if message := c.messageAt(path, countEntries); message != nil {
				return message, data, nil
			}
		}
	}
	// KafkaJS writes no path, so its payload is empty or starts with the tag of a field of the first message.
	first := c.file.Messages().Get(0)
	if tag, _ := binary.Uvarint(payload); len(payload) == 0 || first.Fields().ByNumber(protoreflect.FieldNumber(tag>>3)) != nil {
		return first, payload, nil
	}
	return nil, nil, errIndexPath
}

// cutIndexPath reads a count and that many indexes, all as zigzag varints. A count of 0 stands for the path [0].
func cutIndexPath(payload []byte) (path []int64, rest []byte, ok bool) {
	reader := bytes.NewReader(payload)
	count, err := binary.ReadVarint(reader)
	if err != nil || count < 0 || count > maxDepth {
		return nil, nil, false
	}
	path = make([]int64, max(count, 1))
	for i := range count {
		if path[i], err = binary.ReadVarint(reader); err != nil {
			return nil, nil, false
		}
	}
	return path, payload[len(payload)-reader.Len():], true
}

// messageAt returns nil if the path leads nowhere, or to the entry of a map.
func (c *compiled) messageAt(path []int64, countEntries bool) (message protoreflect.MessageDescriptor) {
	candidates := c.file.Messages()
	for _, index := range path {
		if !countEntries {
			for i := 0; i < candidates.Len() && int64(i) <= index; i++ {
				if candidates.Get(i).IsMapEntry() {
					index++
				}
			}
		}
		if index < 0 || index >= int64(candidates.Len()) || candidates.Get(int(index)).IsMapEntry() {
			return nil
		}
		message = candidates.Get(int(index))
		candidates = message.Messages()
	}
	return message
}

// EncodeMessage is Encode for the message of that name, with or without its package. An empty name means the first.
func (s *Schema) EncodeMessage(name string, text []byte) (_ []byte, err error) {
	defer refuseOnPanic(&err)
	descriptor, err := s.message(name)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (protojson.UnmarshalOptions{Resolver: s.types, RecursionLimit: maxDepth}).Unmarshal(text, message); err != nil {
		return nil, fmt.Errorf("the value is not a %s: %w", descriptor.FullName(), err)
	}
	payload := []byte{0}
	if path := indexPath(descriptor); !slices.Equal(path, []int{0}) {
		payload = binary.AppendVarint(nil, int64(len(path)))
		for _, index := range path {
			payload = binary.AppendVarint(payload, int64(index))
		}
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(payload, message)
}

// message finds a message by its name, with or without the package. An empty name means the first.
func (c *compiled) message(name string) (protoreflect.MessageDescriptor, error) {
	var names []string
	for message := range declared(c.file.Messages()) {
		full := string(message.FullName())
		if name == "" || name == full || string(c.file.Package())+"."+name == full {
			return message, nil
		}
		names = append(names, full)
	}
	if len(names) == 0 {
		return nil, errNoMessages
	}
	return nil, fmt.Errorf("the schema has no message %q, only %s", name, strings.Join(names, ", "))
}
