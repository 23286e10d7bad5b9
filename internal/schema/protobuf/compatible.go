package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/silt/silt/internal/schema"
)

// The rules of the comparison.
const (
	RulePackageChanged    = "PACKAGE_CHANGED"
	RuleMessageRemoved    = "MESSAGE_REMOVED"
	RuleTypeChanged       = "FIELD_TYPE_CHANGED"
	RuleNoLongerRepeated  = "FIELD_NO_LONGER_REPEATED"
	RuleRequiredAdded     = "REQUIRED_FIELD_ADDED"
	RuleEnumValueRemoved  = "REQUIRED_ENUM_VALUE_REMOVED"
	RuleOneofFieldRemoved = "ONEOF_FIELD_REMOVED"
	RuleMovedToOneof      = "MULTIPLE_FIELDS_MOVED_TO_ONEOF"
)

// families gives, for a kind, the kind that stands for all those with the same encoding.
var families = map[protoreflect.Kind]protoreflect.Kind{
	protoreflect.Int32Kind:    protoreflect.Int64Kind,
	protoreflect.Uint32Kind:   protoreflect.Int64Kind,
	protoreflect.Uint64Kind:   protoreflect.Int64Kind,
	protoreflect.BoolKind:     protoreflect.Int64Kind,
	protoreflect.EnumKind:     protoreflect.Int64Kind,
	protoreflect.Sint32Kind:   protoreflect.Sint64Kind,
	protoreflect.Sfixed32Kind: protoreflect.Fixed32Kind,
	protoreflect.Sfixed64Kind: protoreflect.Fixed64Kind,
}

type pair struct {
	reader, writer protoreflect.MessageDescriptor
}

// A comparison takes each pair of messages once. Only messages of one name are paired, so its time is linear.
type comparison struct {
	read, written extensions
	queue         []pair
	queued        map[pair]bool
	findings      []schema.Finding
}

// Reads implements [schema.Schema]. It matches messages by name and fields and extensions by number, and follows fields into imports.
func (s *Schema) Reads(writer schema.Schema) []schema.Finding {
	w, ok := writer.(*Schema)
	if !ok {
		return schema.FormatChanged(s, writer)
	}
	if s.file.Package() != w.file.Package() {
		text := fmt.Sprintf("the reader's package is %q and the writer's is %q", s.file.Package(), w.file.Package())
		return []schema.Finding{{Rule: RulePackageChanged, Message: text}}
	}
	own := map[protoreflect.FullName]protoreflect.MessageDescriptor{}
	for m := range declared(s.file.Messages()) {
		own[m.FullName()] = m
	}
	c := comparison{read: s.extensions(), written: w.extensions(), queued: map[pair]bool{}}
	for written := range declared(w.file.Messages()) {
		if read := own[written.FullName()]; read != nil {
			c.enqueue(read, written)
		} else {
			c.report(written, RuleMessageRemoved, "the reader lacks this message, which the writer has")
		}
	}
	for ; len(c.queue) > 0; c.queue = c.queue[1:] {
		c.compareFields(c.queue[0].reader, c.queue[0].writer)
		c.compareOneofs(c.queue[0].reader, c.queue[0].writer)
	}
	return c.findings
}

func (c *comparison) enqueue(r, w protoreflect.MessageDescriptor) {
	if p := (pair{r, w}); !c.queued[p] {
		c.queued[p], c.queue = true, append(c.queue, p)
	}
}

func (c *comparison) report(at protoreflect.Descriptor, rule, format string, args ...any) {
	if len(c.findings) < schema.MaxFindings {
		c.findings = append(c.findings, schema.Finding{Path: string(at.FullName()), Rule: rule, Message: fmt.Sprintf(format, args...)})
	}
}

func (c *comparison) compareFields(reader, writer protoreflect.MessageDescriptor) {
	written := map[protoreflect.FieldNumber]protoreflect.FieldDescriptor{}
	for _, w := range c.written.fieldsOf(writer) {
		written[w.Number()] = w
	}
	for _, r := range c.read.fieldsOf(reader) {
		w := written[r.Number()]
		required := r.Cardinality() == protoreflect.Required
		switch {
		case required && (w == nil || w.Cardinality() != protoreflect.Required):
			c.report(r, RuleRequiredAdded, "the reader requires field %d, which the writer may leave out", r.Number())
		case w == nil:
		case !typeReads(r, w):
			c.report(r, RuleTypeChanged, "the reader's %s cannot read the writer's %s in field %d", typeName(r), typeName(w), r.Number())
		case w.IsList() && !r.IsList():
			c.report(r, RuleNoLongerRepeated, "the writer repeats field %d, and the reader keeps at most one value", r.Number())
		case required && !knowsEveryValue(r, w):
			c.report(r, RuleEnumValueRemoved, "the reader requires field %d, and its enum lacks a value that the writer may send", r.Number())
		case r.Message() != nil:
			c.enqueue(r.Message(), w.Message())
		}
	}
}

func typeReads(r, w protoreflect.FieldDescriptor) bool {
	switch {
	case r.IsMap() || w.IsMap():
		return r.IsMap() == w.IsMap()
	case r.Message() != nil && r.Kind() == w.Kind():
		return r.Message().FullName() == w.Message().FullName()
	case r.Kind() == protoreflect.BytesKind && w.Kind() == protoreflect.StringKind:
		return true // The other way round, a parser refuses bytes that are not UTF-8.
	}
	return family(r.Kind()) == family(w.Kind())
}

func family(kind protoreflect.Kind) protoreflect.Kind {
	if head, ok := families[kind]; ok {
		return head
	}
	return kind
}

// knowsEveryValue is false if the reader has a closed enum, which treats an unknown value as absent, and may meet one.
func knowsEveryValue(r, w protoreflect.FieldDescriptor) bool {
	if r.Enum() == nil || !r.Enum().IsClosed() {
		return true
	}
	if w.Enum() == nil {
		return false
	}
	for value := range all(w.Enum().Values()) {
		if r.Enum().Values().ByNumber(value.Number()) == nil {
			return false
		}
	}
	return true
}

func typeName(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return "map"
	case f.Message() != nil:
		return fmt.Sprint(f.Kind(), " ", f.Message().FullName())
	case f.Enum() != nil:
		return fmt.Sprint("enum ", f.Enum().FullName())
	}
	return f.Kind().String()
}

func (c *comparison) compareOneofs(reader, writer protoreflect.MessageDescriptor) {
	for oneof := range all(reader.Oneofs()) {
		var first protoreflect.FieldDescriptor
		for r := range all(oneof.Fields()) {
			switch w := writer.Fields().ByNumber(r.Number()); {
			case w == nil:
			case first == nil:
				first = w
			case w.ContainingOneof() == nil || w.ContainingOneof() != first.ContainingOneof():
				c.report(r, RuleMovedToOneof, "the writer may set both %q and %q, and the reader's oneof %q keeps only one", first.Name(), w.Name(), oneof.Name())
			}
		}
	}
	for oneof := range all(writer.Oneofs()) {
		if oneof.IsSynthetic() || reader.Oneofs().ByName(oneof.Name()) == nil {
			continue
		}
		for w := range all(oneof.Fields()) {
			if reader.Fields().ByNumber(w.Number()) == nil {
				c.report(w, RuleOneofFieldRemoved, "the reader lacks field %d, so it would take oneof %q for unset", w.Number(), oneof.Name())
			}
		}
	}
}
