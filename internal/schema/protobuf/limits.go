package protobuf

import (
	"fmt"
	"strings"
	"text/scanner"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/silt/silt/internal/schema/internal/walk"
)

const (
	maxDepth  = 100  // Of a schema's brackets, of the parts of a dotted name, and of the messages in a record or an option.
	maxFields = 2000 // In one message. The time to link a message can grow with the square of this.
)

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep", maxDepth)

// checkTextDepth refuses deep text before the compiler, which recurses, sees it.
func checkTextDepth(text string) error {
	var tokens scanner.Scanner
	tokens.Init(strings.NewReader(text))
	tokens.Error = func(*scanner.Scanner, string) {} // Go's tokens are close enough to find brackets, and the compiler reports errors.
	var brackets, dots int
	for token := tokens.Scan(); token != scanner.EOF; token = tokens.Scan() {
		switch token {
		case '{', '[', '<':
			brackets, dots = brackets+1, 0
		case '}', ']', '>':
			brackets, dots = max(brackets-1, 0), 0
		case ';', ',', '=', ':':
			dots = 0
		case '.':
			dots++
		}
		if brackets > maxDepth || dots > maxDepth {
			return fmt.Errorf("line %d: %w", tokens.Line, errTooDeep)
		}
	}
	return nil
}

func checkFieldCounts(file *descriptorpb.FileDescriptorProto) (err error) {
	eachMessage(file.GetMessageType(), nil, func(message *descriptorpb.DescriptorProto, _ []int32) {
		if len(message.GetField()) > maxFields {
			err = fmt.Errorf("message %q has %d fields, and the limit is %d", message.GetName(), len(message.GetField()), maxFields)
		}
	})
	return err
}

// unmarshal limits depth even through an Any, whose content the library would parse later with a new allowance.
// It then calls visit for each value.
func unmarshal(data []byte, into proto.Message, types *dynamicpb.Types, visit func(protopath.Values) error) error {
	if err := (proto.UnmarshalOptions{Resolver: types, RecursionLimit: maxDepth}).Unmarshal(data, into); err != nil {
		return err
	}
	var depth int
	step := func(by int, then func(protopath.Values) error) func(protopath.Values) error {
		return func(path protopath.Values) error {
			if _, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				depth += by
			}
			if depth > maxDepth {
				return errTooDeep
			}
			return then(path)
		}
	}
	return protorange.Options{Resolver: types}.Range(into.ProtoReflect(), step(1, visit), step(-1, ignore))
}

func ignore(protopath.Values) error { return nil }

// A nameMeter counts the text that a record's JSON takes from the schema. Two bytes of a payload can be an empty message
// with thousands of fields, and one byte an enum value with a long name.
type nameMeter struct {
	set   walk.Budget // For the values that the payload has.
	unset walk.Budget // For showing the other fields as well. It may run out.
}

func (m *nameMeter) visit(path protopath.Values) error {
	last := path.Index(-1)
	var names int
	if last.Step.Kind() == protopath.FieldAccessStep {
		names = len(last.Step.FieldDescriptor().TextName())
	}
	switch v := last.Value.Interface().(type) {
	case protoreflect.EnumNumber:
		names += len(enumName(path.Path, v))
	case protoreflect.Message:
		m.countUnset(v.Descriptor())
	}
	if !m.set.SpendText(names) {
		return walk.ErrBudget
	}
	return nil
}

func (m *nameMeter) countUnset(message protoreflect.MessageDescriptor) {
	for field := range all(message.Fields()) {
		names := len(field.TextName())
		if field.Enum() != nil {
			names += len(field.Enum().Values().Get(0).Name())
		}
		if !m.unset.SpendText(names) {
			return
		}
	}
}

// enumName returns the name of the number at the end of a path, if it has one.
func enumName(path protopath.Path, number protoreflect.EnumNumber) protoreflect.Name {
	field := path.Index(-1).FieldDescriptor()
	if field == nil { // It is in a list or a map.
		field = path.Index(-2).FieldDescriptor()
	}
	if field.IsMap() {
		field = field.MapValue()
	}
	if value := field.Enum().Values().ByNumber(number); value != nil {
		return value.Name()
	}
	return ""
}
