package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	lib "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/silt/silt/internal/schema/jsonschema"
)

var errMoreJSON = errors.New("not JSON: more text follows the first value")

// A jsonStep reads one value from the payload, and appends it to its shape's column.
// It checks the value's type and none of the schema's other rules, which a column does not depend on.
type jsonStep func(*jsonReader)

// A jsonReader refuses text that is not UTF-8, and an object that has a name twice.
type jsonReader struct {
	*row
	decoder  *jsontext.Decoder
	unquoted []byte
}

// value returns the next value's text, which is valid until the next read. It is empty after a failure.
func (r *jsonReader) value() jsontext.Value {
	v, err := r.decoder.ReadValue()
	if err != nil {
		r.fail(fmt.Errorf("not JSON: %w", err))
	}
	return v
}

func (r *jsonReader) skipToken() {
	if _, err := r.decoder.ReadToken(); err != nil {
		r.fail(fmt.Errorf("not JSON: %w", err))
	}
}

// unquote returns the text of a string that value has returned. It is valid until the next call.
func (r *jsonReader) unquote(quoted jsontext.Value) []byte {
	r.unquoted, _ = jsontext.AppendUnquote(r.unquoted[:0], quoted) // The decoder has checked it.
	return r.unquoted
}

// members calls member for each item or property of the array or object that comes next.
func (r *jsonReader) members(end jsontext.Kind, member jsonStep) {
	r.skipToken()
	for r.ok() && r.decoder.PeekKind() != end {
		member(r)
	}
	r.skipToken()
}

type jsonCompiler struct {
	*expansion
	within [][]*lib.Schema // The nesting of each outline that holds the one being compiled.
}

func jsonPlan(s *jsonschema.Schema) (*plan, error) {
	return newPlan(func(e *expansion) (*shape, func(*row, []byte)) {
		value, step := (&jsonCompiler{expansion: e}).compile([]*lib.Schema{s.Compiled()})
		reader := &jsonReader{decoder: new(jsontext.Decoder)}
		return value, func(r *row, payload []byte) {
			reader.row = r
			reader.decoder.Reset(bytes.NewBuffer(bytes.TrimPrefix(payload, []byte("\uFEFF"))))
			step(reader)
			if _, err := reader.decoder.ReadToken(); !errors.Is(err, io.EOF) {
				r.fail(errMoreJSON)
			}
			reader.decoder.Reset(new(bytes.Buffer)) // The decoder would otherwise keep the payload, and reuse it as its buffer.
		}
	})
}

func (c *jsonCompiler) compile(schemas []*lib.Schema) (*shape, jsonStep) {
	c.count()
	o := outlineOf(schemas)
	s, step := jsonScalar(o.types)
	nests := o.types == jsonArray || o.types == jsonObject && len(o.properties)+len(o.others) > 0
	recurs := slices.ContainsFunc(c.within, func(outer []*lib.Schema) bool { return slices.Equal(outer, o.nesting) })
	if nests && !recurs && c.enter() {
		c.within = append(c.within, o.nesting)
		s, step = c.nested(o)
		c.within = c.within[:len(c.within)-1]
		c.leave()
	}
	starts := jsonStarts[s.kind]
	if s.kind == kindString && s.form == formJSON {
		starts = ""
	}
	return s, func(r *jsonReader) {
		switch next := r.decoder.PeekKind(); {
		case next == 'n':
			r.skipToken()
			s.into.appendNull()
		case starts == "" || strings.IndexByte(starts, byte(next)) >= 0:
			step(r)
		default:
			r.fail(fmt.Errorf("%.40s is not of the type that the schema gives", r.value()))
		}
	}
}

// jsonStarts has the kinds of token with which a column's value can begin.
var jsonStarts = map[kind]string{kindBoolean: "tf", kindLong: "0", kindDouble: "0", kindString: `"`, kindList: "[", kindStruct: "{", kindMap: "{"}

func (c *jsonCompiler) nested(o *outline) (s *shape, _ jsonStep) {
	switch {
	case o.types == jsonArray:
		element, step := c.compile(o.items)
		return listOf(element), func(r *jsonReader) {
			r.members(']', step)
			s.into.endList()
		}
	case len(o.properties) == 0:
		key := scalar(kindString)
		value, step := c.compile(o.others)
		entry := func(r *jsonReader) {
			appendText(key.into, r.unquote(r.value()))
			step(r)
		}
		return mapOf(key, value), func(r *jsonReader) {
			r.members('}', entry)
			s.into.endList()
		}
	}
	return c.object(o)
}

// object gathers the properties that are not listed in one more field. A closed object has no such field.
func (c *jsonCompiler) object(o *outline) (*shape, jsonStep) {
	s, positions := structOf(), map[string]int{}
	var steps []jsonStep
	for i, name := range slices.Sorted(maps.Keys(o.properties)) {
		if c.shapesLeft < 0 {
			break
		}
		field, step := c.compile(o.properties[name])
		s.parts, steps, positions[name] = append(s.parts, field.named(name)), append(steps, step), i
	}
	extra := scalar(kindString).named("_extra").as(formUnlisted)
	if !o.closed {
		c.count()
		s.parts = append(s.parts, extra)
	}
	return s, func(r *jsonReader) {
		var unlisted []byte
		r.members('}', func(r *jsonReader) {
			name := r.value()
			if i, listed := positions[string(r.unquote(name))]; listed && r.ok() {
				steps[i](r)
				r.okAfter(s.parts[i])
				return
			}
			unlisted = append(append(append(unlisted, ','), name...), ':')
			unlisted = append(unlisted, r.value()...)
		})
		switch {
		case !r.ok():
			return
		case unlisted == nil:
		case o.closed:
			r.partial = true
		default:
			unlisted[0] = '{'
			appendText(extra.into, append(unlisted, '}'))
		}
		s.into.endStruct()
	}
}

// jsonScalar keeps a value as JSON text unless it has one simple type.
func jsonScalar(types jsonTypes) (s *shape, _ jsonStep) {
	switch types {
	case jsonBoolean:
		return scalar(kindBoolean), func(r *jsonReader) { s.into.appendBoolean(r.value().Kind() == 't') }
	case jsonString:
		return scalar(kindString), func(r *jsonReader) { appendText(s.into, r.unquote(r.value())) }
	case jsonInteger:
		return scalar(kindLong), func(r *jsonReader) {
			text := string(r.value())
			n, ok := parseInteger(text)
			if !ok {
				r.fail(fmt.Errorf("%.40s is not an integer of 64 bits", text))
			}
			s.into.appendInteger(n)
		}
	case jsonNumber:
		return scalar(kindDouble), func(r *jsonReader) {
			text := string(r.value())
			f, err := strconv.ParseFloat(text, 64)
			if err != nil {
				r.fail(fmt.Errorf("%.40s is too large for a double", text))
			}
			r.partial = r.partial || digitsOf(text) != digitsOf(strconv.FormatFloat(f, 'e', -1, 64))
			s.into.appendFloat(f)
		}
	}
	return jsonText(), func(r *jsonReader) { appendText(s.into, []byte(r.value())) }
}

// parseInteger also takes 1.0 and 1e3, which JSON Schema counts as integers.
func parseInteger(number string) (int64, bool) {
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		return n, true
	}
	// Exact arithmetic on a long number or a large exponent would take minutes.
	const maxLength = 100
	f, err := strconv.ParseFloat(number, 64)
	if err != nil || len(number) > maxLength || f == 0 {
		return 0, err == nil && digitsOf(number) == ""
	}
	exact, _ := new(big.Rat).SetString(number)
	return exact.Num().Int64(), exact.IsInt() && exact.Num().IsInt64()
}

// digitsOf returns the significant digits of a number.
func digitsOf(number string) string {
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		number = number[:e]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
