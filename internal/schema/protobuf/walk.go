package protobuf

import (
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

// indexPath returns the position of a message in its file, from the outermost message inwards.
func indexPath(message protoreflect.MessageDescriptor) (path []int) {
	for inside := true; inside; message, inside = message.Parent().(protoreflect.MessageDescriptor) {
		path = append(path, message.Index())
	}
	slices.Reverse(path)
	return path
}
