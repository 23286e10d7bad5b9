package avro

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/schema/internal/jsontree"
)

// A fit says how well a value suits a branch of a union.
type fit int

const (
	fitsNot     fit = iota
	fitsInShape     // Only the JSON type is right. Encoding will say what is wrong.
	fitsLoosely     // The value would be rounded or converted, or another branch may be meant.
	fitsWell
)

// choose returns the branch of a union that a value is meant for, or -1, and the value without the branch's name.
// It looks only one level into the value, because trying every branch in depth takes exponential time.
func (e *encoder) choose(t *Type, v any) (branch int, content any) {
	if object, ok := v.(*jsontree.Object); ok && len(object.Keys) == 1 && !e.inDefault {
		name := object.Keys[0]
		if i, has := t.positions[name]; has && e.fit(t.Branches[i], object.Values[name]) != fitsNot {
			return i, object.Values[name]
		}
	}
	branch, best := -1, fitsNot
	for i := 0; i < len(t.Branches) && best != fitsWell && e.spendOn(v); i++ {
		f := e.fit(t.Branches[i], v)
		if e.inDefault && f == fitsLoosely {
			f = fitsWell // A default belongs to the first branch that takes it.
		}
		if f > best {
			branch, best = i, f
		}
	}
	return branch, v
}

func (e *encoder) fit(t *Type, v any) fit {
	switch v := v.(type) {
	case []any:
		if t.Kind == Array {
			return fitsWell
		}
	case *jsontree.Object:
		if t.Kind == Map {
			return fitsLoosely
		}
		if t.Kind == Record {
			return e.recordFit(t, v)
		}
	default:
		return e.scalarFit(t, v)
	}
	return fitsNot
}

func (e *encoder) recordFit(t *Type, object *jsontree.Object) fit {
	if _, found := e.unknownKey(t, object); found {
		return fitsInShape
	}
	result := fitsWell
	for _, f := range t.Fields {
		e.spendOn(f.Name)
		if _, given := object.Values[f.Name]; given {
			continue
		}
		if !e.mayOmit(f) {
			return fitsInShape
		}
		result = fitsLoosely
	}
	return result
}

func (e *encoder) scalarFit(t *Type, v any) fit {
	_, err := e.appendScalar(nil, t, v)
	number, isNumber := v.(json.Number)
	_, isString := v.(string)
	switch {
	case err != nil && isNumber && t.Logical == logicalDecimal, err != nil && isString && t.Logical != "":
		return fitsInShape
	case err != nil:
		return fitsNot
	case isString && (t.Kind == Bytes || t.Kind == Float || t.Kind == Double):
		return fitsLoosely
	case isNumber && !keepsNumber(t, string(number)):
		return fitsLoosely
	}
	return fitsWell
}

// keepsNumber reports whether a number that fits a type is written in that type's way, and is not rounded by it.
func keepsNumber(t *Type, number string) bool {
	whole := !strings.ContainsAny(number, ".eE")
	switch t.Kind {
	case Int, Long:
		return whole
	case Double:
		return !whole
	case Float:
		wide, _ := strconv.ParseFloat(number, 64)
		narrow, _ := strconv.ParseFloat(strconv.FormatFloat(wide, 'g', -1, 32), 64)
		return !whole && narrow == wide
	}
	return true
}
