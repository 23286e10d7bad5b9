package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

var errTooDeep = fmt.Errorf("the value is nested more than %d levels deep", schema.MaxDepth)

type encoder struct {
	out       []byte
	budget    *walk.Budget
	depth     int
	inDefault bool // The value is a field's default, for which Avro has a notation of its own.
}

// Encode implements [schema.Schema]. A field may be left out if it has a default or can be null.
// A union's value stands alone, or is wrapped in the name of its branch as in {"long": 1}.
// Dates and times are text or counts, and decimals are numbers or text.
func (s *Schema) Encode(text []byte) ([]byte, error) {
	v, err := jsontree.Parse(text)
	if err != nil {
		return nil, err
	}
	budget := walk.ForValue(len(text))
	e := encoder{out: []byte{}, budget: &budget}
	if err := e.encode(s.root, v, nil); err != nil {
		return nil, err
	}
	return e.out, nil
}

func (e *encoder) encode(t *Type, v any, at *walk.Path) (err error) {
	if !e.spendOn(v) {
		return walk.ErrBudget
	}
	switch t.Kind {
	case Union:
		return e.encodeUnion(t, v, at)
	case Record, Map, Array:
		return e.encodeContainer(t, v, at)
	}
	if e.out, err = e.appendScalar(e.out, t, v); err != nil {
		return at.Errorf("%w", err)
	}
	return nil
}

// spendOn pays for one look at a value, without what is nested in it.
func (e *encoder) spendOn(v any) bool {
	text, _ := v.(string)
	number, _ := v.(json.Number)
	return e.budget.SpendText(len(text) + len(number))
}

func (e *encoder) encodeUnion(t *Type, v any, at *walk.Path) error {
	branch, content := e.choose(t, v)
	switch {
	case *e.budget < 0:
		return walk.ErrBudget
	case branch < 0:
		return at.Errorf("%w", mismatch{t, v})
	}
	e.out = binary.AppendVarint(e.out, int64(branch))
	return e.encode(t.Branches[branch], content, at)
}

func (e *encoder) encodeContainer(t *Type, v any, at *walk.Path) error {
	e.depth++
	defer func() { e.depth-- }()
	object, isObject := v.(*jsontree.Object)
	items, isArray := v.([]any)
	switch {
	case e.depth > schema.MaxDepth:
		return errTooDeep
	case t.Kind == Record && isObject:
		return e.encodeRecord(t, object, at)
	case t.Kind == Map && isObject:
		return e.encodeBlock(len(object.Keys), func(i int) error {
			key := object.Keys[i]
			e.spendOn(key)
			e.out = appendSized(e.out, key)
			return e.encode(t.Element, object.Values[key], at.Field(key))
		})
	case t.Kind == Array && isArray:
		return e.encodeBlock(len(items), func(i int) error { return e.encode(t.Element, items[i], at.Item(i)) })
	}
	return at.Errorf("%w", mismatch{t, v})
}

func (e *encoder) encodeBlock(count int, item func(int) error) error {
	if count > 0 {
		e.out = binary.AppendVarint(e.out, int64(count))
	}
	for i := range count {
		if err := item(i); err != nil {
			return err
		}
	}
	e.out = append(e.out, 0)
	return nil
}

func (e *encoder) encodeRecord(t *Type, object *jsontree.Object, at *walk.Path) error {
	if key, found := e.unknownKey(t, object); found {
		return at.Field(key).Errorf("%s has no such field", t)
	}
	for _, f := range t.Fields {
		e.spendOn(f.Name)
		if err := e.encodeField(f, object, at.Field(f.Name)); err != nil {
			return err
		}
	}
	return nil
}

// unknownKey returns a key that is not a field. Avro allows those in a default.
func (e *encoder) unknownKey(t *Type, object *jsontree.Object) (key string, found bool) {
	if e.inDefault {
		return "", false
	}
	for _, key := range object.Keys {
		e.spendOn(key)
		if _, has := t.positions[key]; !has {
			return key, true
		}
	}
	return "", false
}

func (e *encoder) encodeField(f *Field, object *jsontree.Object, at *walk.Path) error {
	v, given := object.Values[f.Name]
	switch {
	case !given && !e.mayOmit(f):
		return at.Errorf("the field is missing, and has no default")
	case !given && f.hasDefault:
		defer func(was bool) { e.inDefault = was }(e.inDefault)
		v, e.inDefault = f.defaultValue(), true
	}
	return e.encode(f.Type, v, at)
}

func (e *encoder) mayOmit(f *Field) bool {
	_, hasNull := f.Type.positions[string(Null)]
	return f.hasDefault || !e.inDefault && (f.Type.Kind == Null || f.Type.Kind == Union && hasNull)
}
