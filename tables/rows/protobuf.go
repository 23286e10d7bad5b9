package rows

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/silt/silt/internal/schema/protobuf"
)

const (
	// maxProtobufBytes bounds a payload, because the library builds the whole message, at up to a hundred times its size.
	maxProtobufBytes = 4 << 20
	maxMessageTypes  = 32 // Plans that are kept for one schema. At this many they are all forgotten.
)

var errBadNanos = errors.New("the nanoseconds are out of range")

// With no types to resolve, an extension is an unknown field.
var unmarshalOptions = proto.UnmarshalOptions{Resolver: new(protoregistry.Types), RecursionLimit: 100}

// A protoStep appends a value to its shape's column.
type protoStep func(*row, protoreflect.Value)

type protoCompiler struct {
	*expansion
	schema *protobuf.Schema
	within []protoreflect.MessageDescriptor // The messages that hold the one being compiled.
}

// protobufWriter has a plan for each message of the schema that records name.
func protobufWriter(s *protobuf.Schema) writer {
	plans := map[protoreflect.MessageDescriptor]writer{}
	return func(payload []byte) (*plan, error) {
		if len(payload) > maxProtobufBytes {
			return nil, fmt.Errorf("the payload has %d bytes, and the limit for Protobuf is %d", len(payload), maxProtobufBytes)
		}
		message, _, err := s.Split(payload)
		if err != nil {
			return nil, err
		}
		if plans[message] == nil {
			if len(plans) == maxMessageTypes {
				clear(plans)
			}
			plans[message] = always(protobufPlan(s, message))
		}
		return plans[message](payload)
	}
}

func protobufPlan(s *protobuf.Schema, descriptor protoreflect.MessageDescriptor) (_ *plan, err error) {
	defer refuseOnPanic(func(cause error) { err = cause })
	return newPlan(func(e *expansion) (*shape, func(*row, []byte)) {
		value, step := (&protoCompiler{expansion: e, schema: s}).message(descriptor)
		return value, func(r *row, payload []byte) {
			defer refuseOnPanic(r.fail)
			_, data, _ := s.Split(payload) // The writer has already split it once.
			message := dynamicpb.NewMessage(descriptor)
			if err := unmarshalOptions.Unmarshal(data, message); err != nil {
				r.fail(fmt.Errorf("the record is not a %s: %w", descriptor.FullName(), err))
				return
			}
			r.partial = hasUnknownFields(message)
			step(r, protoreflect.ValueOfMessage(message))
		}
	})
}

// refuseOnPanic is for the Protobuf library, which trusts descriptors. These come from users,
// who can declare a google.protobuf.Timestamp that lacks the fields of the real one.
func refuseOnPanic(fail func(error)) {
	if cause := recover(); cause != nil {
		fail(fmt.Errorf("the Protobuf library cannot handle this schema: %v", cause))
	}
}

func hasUnknownFields(m protoreflect.Message) bool {
	found := len(m.GetUnknown()) > 0
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.Message() == nil, f.IsMap() && f.MapValue().Message() == nil:
		case f.IsMap():
			for _, value := range v.Map().Range {
				found = found || hasUnknownFields(value.Message())
			}
		case f.IsList():
			for i := range v.List().Len() {
				found = found || hasUnknownFields(v.List().Get(i).Message())
			}
		default:
			found = found || hasUnknownFields(v.Message())
		}
		return !found
	})
	return found
}

func (c *protoCompiler) message(d protoreflect.MessageDescriptor) (*shape, protoStep) {
	if s, step := c.wellKnown(d); s != nil {
		return s, step
	}
	if slices.Contains(c.within, d) || !c.enter() {
		return c.asJSON(d)
	}
	defer c.leave()
	c.within = append(c.within, d)
	defer func() { c.within = c.within[:len(c.within)-1] }()
	s, fields := structOf(), d.Fields()
	var steps []protoStep
	for i := 0; i < fields.Len() && c.count(); i++ {
		field, step := c.field(fields.Get(i))
		s.parts, steps = append(s.parts, field.named(string(fields.Get(i).Name()))), append(steps, step)
	}
	return s, func(r *row, v protoreflect.Value) {
		m := v.Message()
		for i, step := range steps {
			if f := fields.Get(i); !f.HasPresence() || m.Has(f) {
				step(r, m.Get(f))
			}
			if !r.okAfter(s.parts[i]) {
				return
			}
		}
		s.into.endStruct()
	}
}

// wellKnown returns nil for a message that is a struct like any other, as Any and FieldMask are.
func (c *protoCompiler) wellKnown(d protoreflect.MessageDescriptor) (s *shape, _ protoStep) {
	if d.FullName().Parent() != "google.protobuf" {
		return nil, nil
	}
	get := func(v protoreflect.Value, n protoreflect.FieldNumber) protoreflect.Value {
		return v.Message().Get(d.Fields().ByNumber(n))
	}
	switch d.Name() {
	case "Timestamp":
		return scalar(kindTimestampTz), func(r *row, v protoreflect.Value) {
			nanos := get(v, 2).Int()
			if nanos < 0 || nanos >= 1e9 {
				r.fail(errBadNanos)
			}
			r.appendTime(s.into, get(v, 1).Int(), nanos)
		}
	case "Duration":
		return decimal(28, 9), func(_ *row, v protoreflect.Value) {
			seconds, nanos := decimal128.FromI64(get(v, 1).Int()), decimal128.FromI64(get(v, 2).Int())
			s.into.appendDecimal(seconds.Mul(decimal128.FromI64(1e9)).Add(nanos))
		}
	case "Struct", "Value", "ListValue":
		return c.asJSON(d)
	case "BoolValue", "Int32Value", "Int64Value", "UInt32Value", "UInt64Value", "FloatValue", "DoubleValue", "StringValue", "BytesValue":
		wrapped, step := protoScalar(d.Fields().ByNumber(1))
		return wrapped, func(r *row, v protoreflect.Value) { step(r, get(v, 1)) }
	}
	return nil, nil
}

// asJSON keeps a message as the JSON that the registry's decoder makes of it.
func (c *protoCompiler) asJSON(d protoreflect.MessageDescriptor) (s *shape, _ protoStep) {
	return jsonText(), func(r *row, v protoreflect.Value) {
		data, err := proto.Marshal(v.Message().Interface())
		if err == nil {
			data, err = c.schema.DecodeMessage(d, data)
		}
		if err != nil {
			r.fail(err)
		}
		appendText(s.into, data)
	}
}

func (c *protoCompiler) field(f protoreflect.FieldDescriptor) (s *shape, _ protoStep) {
	switch {
	case f.IsMap():
		c.shapesLeft -= 2
		key, keyStep := protoScalar(f.MapKey())
		value, valueStep := c.single(f.MapValue())
		return mapOf(key, value), func(r *row, v protoreflect.Value) {
			v.Map().Range(func(k protoreflect.MapKey, v protoreflect.Value) bool {
				keyStep(r, k.Value())
				valueStep(r, v)
				return r.ok()
			})
			s.into.endList()
		}
	case f.IsList():
		c.count()
		element, step := c.single(f)
		return listOf(element), func(r *row, v protoreflect.Value) {
			for i, list := 0, v.List(); i < list.Len() && r.ok(); i++ {
				step(r, list.Get(i))
			}
			s.into.endList()
		}
	}
	return c.single(f)
}

func (c *protoCompiler) single(f protoreflect.FieldDescriptor) (*shape, protoStep) {
	if f.Message() != nil {
		return c.message(f.Message())
	}
	return protoScalar(f)
}

func protoScalar(f protoreflect.FieldDescriptor) (s *shape, _ protoStep) {
	integer := func(_ *row, v protoreflect.Value) { s.into.appendInteger(v.Int()) }
	float := func(_ *row, v protoreflect.Value) { s.into.appendFloat(v.Float()) }
	switch f.Kind() {
	case protoreflect.BoolKind:
		return scalar(kindBoolean), func(_ *row, v protoreflect.Value) { s.into.appendBoolean(v.Bool()) }
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return scalar(kindInt), integer
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return scalar(kindLong), integer
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return scalar(kindLong), func(_ *row, v protoreflect.Value) { s.into.appendInteger(int64(v.Uint())) }
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return decimal(20, 0), func(_ *row, v protoreflect.Value) { s.into.appendDecimal(decimal128.FromU64(v.Uint())) }
	case protoreflect.FloatKind:
		return scalar(kindFloat), float
	case protoreflect.DoubleKind:
		return scalar(kindDouble), float
	case protoreflect.StringKind:
		return scalar(kindString), func(r *row, v protoreflect.Value) {
			if !utf8.ValidString(v.String()) { // The library does not check this in proto2.
				r.fail(errNotUTF8)
			}
			appendText(s.into, v.String())
		}
	case protoreflect.EnumKind:
		return scalar(kindString), func(_ *row, v protoreflect.Value) {
			if known := f.Enum().Values().ByNumber(v.Enum()); known != nil {
				appendText(s.into, string(known.Name()))
			} else {
				appendText(s.into, strconv.Itoa(int(v.Enum())))
			}
		}
	}
	return scalar(kindBinary), func(_ *row, v protoreflect.Value) { appendText(s.into, v.Bytes()) }
}
