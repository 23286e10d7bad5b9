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
func unmarshal(data []byte, into proto.Message, types *dynamicpb.Types) error {
	if err := (proto.UnmarshalOptions{Resolver: types, RecursionLimit: maxDepth}).Unmarshal(data, into); err != nil {
		return err
	}
	var depth int
	step := func(by int) func(protopath.Values) error {
		return func(path protopath.Values) error {
			if _, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				depth += by
			}
			if depth > maxDepth {
				return errTooDeep
			}
			return nil
		}
	}
	return protorange.Options{Resolver: types}.Range(into.ProtoReflect(), step(1), step(-1))
}
