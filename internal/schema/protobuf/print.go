package protobuf

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
)

// These are field numbers in descriptor.proto, of which the path of a source location is made.
const (
	fileMessages  = 4
	messageFields = 2
	messageNested = 3
)

// print returns the text of the file, or of a reordered copy, with no comments and with full names for types.
func (c *compiled) print(source *descriptorpb.FileDescriptorProto) (string, error) {
	source = proto.CloneOf(source)
	source.SourceCodeInfo = layOut(source)
	file, err := protodesc.NewFile(source, c.imports)
	if err != nil {
		return "", err
	}
	printer := protoprint.Printer{Compact: true, ForceFullyQualifiedNames: true}
	return printer.PrintProtoToString(file)
}

// layOut gives each field and nested message a line, so that the text compiles to the same index paths.
// A map or a group declares a message where it stands, so printing all fields first would move the other messages.
func layOut(file *descriptorpb.FileDescriptorProto) *descriptorpb.SourceCodeInfo {
	info := &descriptorpb.SourceCodeInfo{}
	eachMessage(file.GetMessageType(), nil, func(message *descriptorpb.DescriptorProto, indexes []int32) {
		path := []int32{fileMessages, indexes[0]}
		for _, index := range indexes[1:] {
			path = append(path, messageNested, index)
		}
		place := func(kind int32, index int) {
			info.Location = append(info.Location, &descriptorpb.SourceCodeInfo_Location{
				Path: append(slices.Clip(path), kind, int32(index)), Span: []int32{int32(len(info.Location) + 1), 0, 1},
			})
		}
		nested := 0
		for i, field := range message.GetField() {
			for made := messageMadeBy(field, message); nested <= made; nested++ {
				place(messageNested, nested)
			}
			place(messageFields, i)
		}
		for ; nested < len(message.GetNestedType()); nested++ {
			place(messageNested, nested)
		}
	})
	return info
}

// messageMadeBy returns the index of the nested message that a map or a group declares, or -1 for another field.
func messageMadeBy(field *descriptorpb.FieldDescriptorProto, parent *descriptorpb.DescriptorProto) int {
	name := field.GetTypeName()
	name = name[strings.LastIndexByte(name, '.')+1:]
	isGroup := field.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP
	return slices.IndexFunc(parent.GetNestedType(), func(nested *descriptorpb.DescriptorProto) bool {
		return nested.GetName() == name && (isGroup || nested.GetOptions().GetMapEntry())
	})
}

// sorted returns a copy of a file with its imports in order of name, and its fields and enum values in order of number.
// Messages stay where they are, as records name their message by its position.
func sorted(file *descriptorpb.FileDescriptorProto) *descriptorpb.FileDescriptorProto {
	file = proto.CloneOf(file)
	imports := slices.Sorted(slices.Values(file.GetDependency()))
	for _, indexes := range [][]int32{file.GetPublicDependency(), file.GetWeakDependency()} {
		for i, index := range indexes {
			indexes[i] = int32(slices.Index(imports, file.GetDependency()[index]))
		}
	}
	file.Dependency = imports
	sortValues(file.GetEnumType())
	eachMessage(file.GetMessageType(), nil, func(message *descriptorpb.DescriptorProto, _ []int32) {
		sortValues(message.GetEnumType())
		if !fieldOrderPlacesMessages(message) {
			sortFields(message.GetField())
		}
	})
	return file
}

// fieldOrderPlacesMessages reports whether moving a field could change the index path of a nested message.
func fieldOrderPlacesMessages(message *descriptorpb.DescriptorProto) bool {
	makesOne := func(field *descriptorpb.FieldDescriptorProto) bool { return messageMadeBy(field, message) >= 0 }
	hasPath := func(nested *descriptorpb.DescriptorProto) bool { return !nested.GetOptions().GetMapEntry() }
	return slices.ContainsFunc(message.GetField(), makesOne) && slices.ContainsFunc(message.GetNestedType(), hasPath)
}

// sortFields keeps the fields of a oneof together, at the place of the lowest.
func sortFields(fields []*descriptorpb.FieldDescriptorProto) {
	lowest := map[int32]int32{}
	for _, field := range fields {
		if oneof := field.OneofIndex; oneof != nil {
			lowest[*oneof] = min(cmp.Or(lowest[*oneof], field.GetNumber()), field.GetNumber())
		}
	}
	place := func(field *descriptorpb.FieldDescriptorProto) int32 {
		if field.OneofIndex != nil {
			return lowest[field.GetOneofIndex()]
		}
		return field.GetNumber()
	}
	slices.SortFunc(fields, func(a, b *descriptorpb.FieldDescriptorProto) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.GetNumber(), b.GetNumber()))
	})
}

// sortValues leaves the first value of each enum in its place, since that one is the default.
func sortValues(enums []*descriptorpb.EnumDescriptorProto) {
	for _, enum := range enums {
		slices.SortStableFunc(enum.GetValue()[1:], func(a, b *descriptorpb.EnumValueDescriptorProto) int {
			return cmp.Compare(a.GetNumber(), b.GetNumber())
		})
	}
}
