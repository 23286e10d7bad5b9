// Package jsontree reads and writes JSON within limits, and keeps the order of keys and the digits of numbers.
// A value is nil, a bool, a string, a json.Number, a []any or an *Object.
package jsontree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/silt/silt/internal/schema"
)

// maxDigits bounds a number's length and its exponent, because exact arithmetic on 1e999999999 would take minutes.
const maxDigits = 400

// An Object is a JSON object.
type Object struct {
	Keys   []string
	Values map[string]any
}

// Set adds a member at the end, or replaces its value.
func (o *Object) Set(key string, value any) {
	if o.Values == nil {
		o.Values = map[string]any{}
	}
	if _, has := o.Values[key]; !has {
		o.Keys = append(o.Keys, key)
	}
	o.Values[key] = value
}

// Parse reads exactly one value, which may follow a byte order mark.
func Parse(text []byte) (any, error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	v, err := read(d)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("not JSON: it is empty")
	}
	if err != nil {
		return nil, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("not JSON: more text follows the first value")
	}
	return v, nil
}

func token(d *jsontext.Decoder) (jsontext.Token, error) {
	t, err := d.ReadToken()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return t, fmt.Errorf("not JSON: %w after %d bytes", syntax.Err, syntax.ByteOffset)
	}
	return t, err
}

func read(d *jsontext.Decoder) (any, error) {
	t, err := token(d)
	if err != nil {
		return nil, err
	}
	if d.StackDepth() > schema.MaxDepth {
		return nil, fmt.Errorf("the JSON is nested more than %d levels deep", schema.MaxDepth)
	}
	switch t.Kind() {
	case '{':
		return readObject(d)
	case '[':
		return readArray(d)
	case '"':
		return t.String(), nil
	case '0':
		return Number(t.String())
	case 't', 'f':
		return t.Bool(), nil
	}
	return nil, nil
}

func readObject(d *jsontext.Decoder) (any, error) {
	object := &Object{}
	for {
		t, err := token(d)
		if err != nil || t.Kind() == '}' {
			return object, err
		}
		key := t.String()
		v, err := read(d)
		if err != nil {
			return nil, err
		}
		object.Set(key, v)
	}
}

func readArray(d *jsontext.Decoder) (any, error) {
	array := []any{}
	for d.PeekKind() != ']' {
		v, err := read(d)
		if err != nil {
			return nil, err
		}
		array = append(array, v)
	}
	_, err := token(d)
	return array, err
}

// Number checks that text is a JSON number within the limits.
func Number(text string) (json.Number, error) {
	if text == "" || strings.Trim(text, "0123456789+-.eE") != "" || !jsontext.Value(text).IsValid() {
		return "", fmt.Errorf("%.40q is not a number", text)
	}
	exponent := 0
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(text[i+1:]) // An overflow gives the nearest int, which is refused below.
	}
	if len(text) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return "", fmt.Errorf("the number %.40s has a length or an exponent over %d", text, maxDigits)
	}
	return json.Number(text), nil
}

// Append writes v with no white space.
func Append(out []byte, v any) []byte {
	switch v := v.(type) {
	case bool:
		return strconv.AppendBool(out, v)
	case json.Number:
		return append(out, v...)
	case string:
		out, _ = jsontext.AppendQuote(out, v) // It fails only for text that is not UTF-8, which no tree holds.
		return out
	case []any:
		out = append(out, '[')
		for i, item := range v {
			out = Append(comma(out, i), item)
		}
		return append(out, ']')
	case *Object:
		out = append(out, '{')
		for i, key := range v.Keys {
			out = append(Append(comma(out, i), key), ':')
			out = Append(out, v.Values[key])
		}
		return append(out, '}')
	}
	return append(out, "null"...)
}

func comma(out []byte, index int) []byte {
	if index == 0 {
		return out
	}
	return append(out, ',')
}

// Sorted returns a copy of v with every object's keys in order.
func Sorted(v any) any {
	switch v := v.(type) {
	case []any:
		array := make([]any, len(v))
		for i, item := range v {
			array[i] = Sorted(item)
		}
		return array
	case *Object:
		object := &Object{}
		for _, key := range slices.Sorted(slices.Values(v.Keys)) {
			object.Set(key, Sorted(v.Values[key]))
		}
		return object
	}
	return v
}

// Describe names a value briefly, for a message.
func Describe(v any) string {
	switch v := v.(type) {
	case []any:
		return "an array"
	case map[string]any, *Object:
		return "an object"
	case string:
		return fmt.Sprintf("%.40q", v)
	}
	return fmt.Sprintf("%.40s", Append(nil, v))
}
