package protobuf

import (
	"cmp"
	"iter"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A list is any of protoreflect's lists of descriptors.
type list[T any] interface {
	Len() int
	Get(int) T
}

func all[T any](items list[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range items.Len() {
			if !yield(items.Get(i)) {
				return
			}
		}
	}
}

// declared yields messages and those inside them, apart from the entries that the compiler makes for maps.
func declared(messages protoreflect.MessageDescriptors) iter.Seq[protoreflect.MessageDescriptor] {
	return func(yield func(protoreflect.MessageDescriptor) bool) {
		for message := range all(messages) {
			if message.IsMapEntry() {
				continue
			}
			if !yield(message) {
				return
			}
			for nested := range declared(message.Messages()) {
				if !yield(nested) {
					return
				}
			}
		}
	}
}

// extensions lists the fields that are declared outside of their message, by that message's name.
type extensions map[protoreflect.FullName][]protoreflect.FieldDescriptor

// extensions returns those of the file and its imports.
func (c *compiled) extensions() extensions {
	found := extensions{}
	add := func(fields protoreflect.ExtensionDescriptors) {
		for field := range all(fields) {
			name := field.ContainingMessage().FullName()
			found[name] = append(found[name], field)
		}
	}
	addFile := func(file protoreflect.FileDescriptor) bool {
		add(file.Extensions())
		for message := range declared(file.Messages()) {
			add(message.Extensions())
		}
		return true
	}
	addFile(c.file)
	c.imports.RangeFiles(addFile)
	return found
}

// fieldsOf returns a message's own fields and its extensions, in order of number.
func (e extensions) fieldsOf(message protoreflect.MessageDescriptor) []protoreflect.FieldDescriptor {
	fields := append(slices.Collect(all(message.Fields())), e[message.FullName()]...)
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	return fields
}

// indexPath returns the position of a message in its file, from the outermost message inwards.
func indexPath(message protoreflect.MessageDescriptor) (path []int) {
	for inside := true; inside; message, inside = message.Parent().(protoreflect.MessageDescriptor) {
		path = append(path, message.Index())
	}
	slices.Reverse(path)
	return path
}
