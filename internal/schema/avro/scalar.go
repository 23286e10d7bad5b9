package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema/internal/jsontree"
)

// A mismatch says that a value is not of a type. Unions try many types, so its text is made only on demand.
type mismatch struct {
	t *Type
	v any
}

func (m mismatch) Error() string {
	return fmt.Sprintf("%s does not fit the type %s", jsontree.Describe(m.v), m.t)
}

// appendScalar encodes a value of a type that holds no other types.
func (e *encoder) appendScalar(out []byte, t *Type, v any) ([]byte, error) {
	text, isString := v.(string)
	switch t.Kind {
	case Null:
		if v == nil {
			return out, nil
		}
	case Boolean:
		if v == true {
			return append(out, 1), nil
		}
		if v == false {
			return append(out, 0), nil
		}
	case Int, Long:
		n, err := integerOf(t, v)
		return binary.AppendVarint(out, n), err
	case Float, Double:
		return appendFloat(out, t, v)
	case String:
		if isString {
			return appendSized(out, text), nil
		}
	case Enum:
		if i, has := t.positions[text]; has {
			return binary.AppendVarint(out, int64(i)), nil
		}
	case Bytes:
		raw, err := e.bytesOf(t, v)
		return appendSized(out, raw), err
	case Fixed:
		raw, err := e.bytesOf(t, v)
		return append(out, raw...), err
	}
	return nil, mismatch{t, v}
}

func appendSized[T string | []byte](out []byte, content T) []byte {
	return append(binary.AppendVarint(out, int64(len(content))), content...)
}

func integerOf(t *Type, v any) (int64, error) {
	if text, ok := v.(string); ok && t.Logical != "" {
		return clocks[t.Logical].parse(text)
	}
	number, ok := v.(json.Number)
	if !ok {
		return 0, mismatch{t, v}
	}
	n, err := number.Int64()
	if err != nil {
		exact, _ := new(big.Rat).SetString(string(number)) // Such as 1.0 or 1e3.
		n, ok = exact.Num().Int64(), exact.IsInt() && exact.Num().IsInt64()
	}
	if !ok || t.Kind == Int && n != int64(int32(n)) {
		return 0, mismatch{t, v}
	}
	return n, nil
}

func appendFloat(out []byte, t *Type, v any) ([]byte, error) {
	number, _ := v.(json.Number)
	if v == "NaN" || v == "Infinity" || v == "-Infinity" {
		number = json.Number(v.(string))
	}
	f, err := strconv.ParseFloat(string(number), t.floatBits())
	switch {
	case err != nil:
		return nil, mismatch{t, v}
	case t.Kind == Float:
		return binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(f))), nil
	}
	return binary.LittleEndian.AppendUint64(out, math.Float64bits(f)), nil
}

func (t *Type) floatBits() int {
	if t.Kind == Float {
		return 32
	}
	return 64
}

// bytesOf reads bytes as Avro writes them in JSON, with one character up to U+00FF for each.
// A default is written like that even if it has a logical type.
func (e *encoder) bytesOf(t *Type, v any) (raw []byte, err error) {
	text, isString := v.(string)
	number, isNumber := v.(json.Number)
	switch {
	case t.Logical == logicalDecimal && !e.inDefault && (isString || isNumber):
		return t.parseDecimal(text + string(number))
	case !isString:
		return nil, mismatch{t, v}
	case t.Logical == logicalUUID && !e.inDefault:
		id, err := uuid.Parse(text)
		return id[:], err
	}
	for _, r := range text {
		if r > 0xFF {
			return nil, fmt.Errorf("bytes are written as characters up to U+00FF, and %q is not one", r)
		}
		raw = append(raw, byte(r))
	}
	if t.Kind != Fixed || len(raw) == t.Size {
		return raw, nil
	}
	// Avro's Java library pads or cuts a default.
	if e.inDefault && e.budget.SpendText(t.Size) {
		return append(raw, make([]byte, t.Size)...)[:t.Size], nil
	}
	return nil, fmt.Errorf("%s needs %d bytes, and the value has %d", t, t.Size, len(raw))
}
