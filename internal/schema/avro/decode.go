package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

// A decoder keeps its first error. After that, what it returns means nothing, and its loops end.
type decoder struct {
	rest   []byte
	budget walk.Budget
	depth  int
	err    error
}

// Decode implements [schema.Schema]. A union's value is wrapped in the name of its branch
// only if Encode would otherwise choose another branch.
func (s *Schema) Decode(payload []byte) ([]byte, error) {
	d := decoder{rest: payload, budget: walk.ForValue(len(payload))}
	v := d.decode(s.root, nil)
	if d.err != nil {
		return nil, d.err
	}
	if len(d.rest) > 0 {
		return nil, fmt.Errorf("the payload has %d bytes after the end of the value", len(d.rest))
	}
	return jsontree.Append(nil, v), nil
}

func (d *decoder) fail(at *walk.Path, format string, args ...any) {
	if d.err == nil {
		d.err = at.Errorf(format, args...)
	}
}

// spend pays for a value, and for any text that it takes from the schema. It reports whether to go on.
func (d *decoder) spend(text string) bool {
	if !d.budget.SpendText(len(text)) {
		d.fail(nil, "%w", walk.ErrBudget)
	}
	return d.err == nil
}

func (d *decoder) decode(t *Type, at *walk.Path) any {
	if !d.spend("") {
		return nil
	}
	switch t.Kind {
	case Boolean:
		raw := d.take(1, at)
		if d.err == nil && raw[0] > 1 {
			d.fail(at, "%d is not a boolean", raw[0])
		}
		return d.err == nil && raw[0] == 1
	case Int, Long:
		return d.integer(t, at)
	case Float, Double:
		return d.float(t, at)
	case String:
		return d.text(at)
	case Bytes:
		return d.bytes(t, d.take(d.varint(at), at), at)
	case Fixed:
		return d.bytes(t, d.take(int64(t.Size), at), at)
	case Enum:
		if i := d.position(t, at); d.err == nil && d.spend(t.Symbols[i]) {
			return t.Symbols[i]
		}
	case Union:
		return d.union(t, at)
	case Record, Array, Map:
		return d.container(t, at)
	}
	return nil
}

func (d *decoder) take(n int64, at *walk.Path) (raw []byte) {
	if n < 0 || n > int64(len(d.rest)) {
		d.fail(at, "the payload has %d bytes left, and the value needs %d", len(d.rest), n)
		return nil
	}
	raw, d.rest = d.rest[:n], d.rest[n:]
	return raw
}

func (d *decoder) varint(at *walk.Path) int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.fail(at, "the payload ends early, or has a malformed number")
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) position(t *Type, at *walk.Path) int {
	i := d.varint(at)
	if i < 0 || i >= int64(len(t.positions)) {
		d.fail(at, "%s has nothing at position %d", t, i)
	}
	return int(i)
}

func (d *decoder) integer(t *Type, at *walk.Path) any {
	n := d.varint(at)
	if t.Kind == Int && n != int64(int32(n)) {
		d.fail(at, "%d is too large for an int", n)
	}
	if t.Logical != "" {
		if text, ok := clocks[t.Logical].format(n); ok {
			return text
		}
	}
	return json.Number(strconv.FormatInt(n, 10))
}

func (d *decoder) float(t *Type, at *walk.Path) any {
	raw := d.take(int64(t.floatBits()/8), at)
	var f float64
	switch len(raw) {
	case 4:
		f = float64(math.Float32frombits(binary.LittleEndian.Uint32(raw)))
	case 8:
		f = math.Float64frombits(binary.LittleEndian.Uint64(raw))
	}
	notation := byte('f')
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size >= 1e21 || size != 0 && size < 1e-6:
		notation = 'e'
	}
	text := strconv.FormatFloat(f, notation, -1, t.floatBits())
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return json.Number(text)
}

func (d *decoder) text(at *walk.Path) string {
	raw := d.take(d.varint(at), at)
	if !utf8.Valid(raw) {
		d.fail(at, "the string is not UTF-8")
	}
	return string(raw)
}

func (d *decoder) bytes(t *Type, raw []byte, at *walk.Path) any {
	if t.Logical == logicalDecimal && len(raw) > maxDecimalBytes {
		d.fail(at, "the decimal has more than %d bytes", maxDecimalBytes)
	}
	switch {
	case d.err != nil:
		return nil
	case t.Logical == logicalDecimal:
		d.budget.SpendText(t.Scale)
		return t.formatDecimal(raw)
	case t.Logical == logicalUUID:
		return uuid.UUID(raw).String()
	}
	var text strings.Builder
	for _, b := range raw {
		text.WriteRune(rune(b))
	}
	return text.String()
}

func (d *decoder) union(t *Type, at *walk.Path) any {
	i := d.position(t, at)
	if d.err != nil {
		return nil
	}
	v := d.decode(t.Branches[i], at)
	if d.err != nil {
		return nil
	}
	e := encoder{budget: &d.budget}
	chosen, content := e.choose(t, v)
	// An object can itself look like a wrapped value, in which case choose has unwrapped it.
	object, isObject := v.(*jsontree.Object)
	if chosen == i && (!isObject || content == any(object)) {
		return v
	}
	d.spend(t.Branches[i].label())
	wrapped := d.newObject()
	wrapped.Set(t.Branches[i].label(), v)
	return wrapped
}

// newObject pays for an object, which takes as much memory as many other values.
func (d *decoder) newObject() *jsontree.Object {
	const steps = 12
	if !d.budget.Spend(steps) {
		d.fail(nil, "%w", walk.ErrBudget)
	}
	return &jsontree.Object{}
}

func (d *decoder) container(t *Type, at *walk.Path) any {
	d.depth++
	defer func() { d.depth-- }()
	if d.depth > schema.MaxDepth {
		d.fail(nil, "%w", errTooDeep)
	}
	if t.Kind == Array {
		items := []any{}
		d.blocks(at, func() { items = append(items, d.decode(t.Element, at.Item(len(items)))) })
		return items
	}
	object := d.newObject()
	if t.Kind == Map {
		d.blocks(at, func() {
			key := d.text(at)
			object.Set(key, d.decode(t.Element, at.Field(key)))
		})
	}
	for _, f := range t.Fields {
		if !d.spend(f.Name) {
			break
		}
		object.Set(f.Name, d.decode(f.Type, at.Field(f.Name)))
	}
	return object
}

// blocks calls item for each item of an array or map. A block with a negative count also gives its size in bytes.
func (d *decoder) blocks(at *walk.Path, item func()) {
	for count := d.varint(at); count != 0 && d.err == nil; count = d.varint(at) {
		if count < 0 {
			count = -max(count, -math.MaxInt64)
			d.varint(at)
		}
		for ; count > 0 && d.err == nil; count-- {
			item()
		}
	}
}
