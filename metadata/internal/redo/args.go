package redo

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
)

// Each packed argument begins with one of these.
const (
	tagNull = iota
	tagFalse
	tagTrue
	tagInt
	tagFloat
	tagText
	tagBytes
	tagUUID
	tagDuration
	tagArray
)

// ErrUnreadable means that a deposit is damaged, or was written by a newer release.
var ErrUnreadable = errors.New("the deposit is damaged, or is from a newer release")

// NewStatement copies a statement's arguments. They may be numbers, booleans, strings, bytes, uuids, durations and maps, which
// become JSON, or slices of these or pointers to them. Any other type is a bug, and panics.
func NewStatement(sql string, args ...any) Statement {
	return Statement{SQL: sql, args: packArgs(args)}
}

// Args returns the statement's arguments, in types that pgx sends as it did the originals.
func (s Statement) Args() ([]any, error) {
	u := &unpacker{data: s.args}
	var args []any
	for len(u.data) > 0 {
		args = append(args, u.value(true))
	}
	return args, u.err
}

func packArgs(args []any) []byte {
	p := make(packer, 0, 64)
	for _, arg := range args {
		p.value(reflect.ValueOf(arg))
	}
	return p
}

type packer []byte

func (p *packer) int(v int64) { *p = binary.AppendVarint(*p, v) }

func (p *packer) count(n int) { p.int(int64(n)) }

func (p *packer) bytes(b []byte) {
	p.count(len(b))
	*p = append(*p, b...)
}

func (p *packer) flag(set bool) {
	if set {
		p.int(1)
	} else {
		p.int(0)
	}
}

func (p *packer) tag(tag byte) { *p = append(*p, tag) }

func (p *packer) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Invalid, (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		p.tag(tagNull)
	case kind == reflect.Pointer, kind == reflect.Interface:
		p.value(v.Elem())
	case kind == reflect.Bool && v.Bool():
		p.tag(tagTrue)
	case kind == reflect.Bool:
		p.tag(tagFalse)
	case v.Type() == reflect.TypeFor[time.Duration]():
		p.tag(tagDuration)
		p.int(v.Int())
	case v.CanInt():
		p.tag(tagInt)
		p.int(v.Int())
	case v.CanUint():
		p.tag(tagInt)
		p.int(int64(v.Uint()))
	case v.CanFloat():
		p.tag(tagFloat)
		p.int(int64(math.Float64bits(v.Float())))
	case kind == reflect.String:
		p.tag(tagText)
		p.bytes([]byte(v.String()))
	case v.Type() == reflect.TypeFor[[16]byte]():
		id := v.Interface().([16]byte)
		p.tag(tagUUID)
		p.bytes(id[:])
	case kind == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]():
		p.tag(tagBytes)
		p.bytes(v.Bytes())
	case kind == reflect.Slice:
		p.tag(tagArray)
		p.count(v.Len())
		for i := range v.Len() {
			p.value(v.Index(i))
		}
	case kind == reflect.Map:
		text, err := json.Marshal(v.Interface())
		if err != nil {
			panic(err)
		}
		p.tag(tagText)
		p.bytes(text)
	default:
		panic(fmt.Sprintf("redo: cannot remember an argument of type %s", v.Type()))
	}
}

// An unpacker returns zero values after its first error.
type unpacker struct {
	data []byte
	err  error
}

func (u *unpacker) fail() { u.data, u.err = nil, ErrUnreadable }

func (u *unpacker) int() int64 {
	v, n := binary.Varint(u.data)
	if n <= 0 {
		u.fail()
		return 0
	}
	u.data = u.data[n:]
	return v
}

// below reads a number that must be in [0, limit).
func (u *unpacker) below(limit int) int {
	n := u.int()
	if n < 0 || n >= int64(limit) {
		u.fail()
		return 0
	}
	return int(n)
}

// count reads the number of the items that follow, each of which takes a byte at least.
func (u *unpacker) count() int {
	n := u.below(len(u.data))
	if n > len(u.data) {
		u.fail()
		return 0
	}
	return n
}

func (u *unpacker) flag() bool { return u.below(2) == 1 }

func (u *unpacker) bytes() []byte {
	n := u.count()
	b := u.data[:n:n]
	u.data = u.data[n:]
	return b
}

func (u *unpacker) value(mayBeArray bool) any {
	if len(u.data) == 0 {
		u.fail()
		return nil
	}
	tag := u.data[0]
	u.data = u.data[1:]
	switch tag {
	case tagNull:
		return nil
	case tagFalse, tagTrue:
		return tag == tagTrue
	case tagInt:
		return u.int()
	case tagFloat:
		return math.Float64frombits(uint64(u.int()))
	case tagText:
		return string(u.bytes())
	case tagBytes:
		return u.bytes()
	case tagDuration:
		return time.Duration(u.int())
	case tagUUID:
		if b := u.bytes(); len(b) == 16 {
			return [16]byte(b)
		}
	case tagArray:
		if mayBeArray {
			return append([]any{}, listOf(u, func() any { return u.value(false) })...)
		}
	}
	u.fail()
	return nil
}

func listOf[T any](u *unpacker, item func() T) (items []T) {
	for n := u.count(); n > 0 && u.err == nil; n-- {
		items = append(items, item())
	}
	return items
}
