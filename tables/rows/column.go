package rows

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// cellBytes is what every value counts for, null or not, apart from the bytes of a string.
const cellBytes = 8

// widths has the bytes of a value in data. Other kinds have none, or have offsets.
var widths = [kindMap + 1]int{
	kindBoolean: 1, kindInt: 4, kindLong: 8, kindFloat: 4, kindDouble: 8,
	kindDate: 4, kindTime: 8, kindTimestamp: 8, kindTimestampTz: 8, kindDecimal: 16,
}

// A column is a node of a table's schema, with the values that wait in it, laid out as in Arrow.
// It stands in for Arrow's builders, which cannot take back the values of a record that turns out to be bad.
type column struct {
	valueType
	id       int
	name     string
	source   string          // The name that writers' schemas have for it.
	children []*column       // A struct's fields, a list's element, or a map's key and value.
	names    map[string]bool // Those of a struct's fields, in lower case. It is nil until a field is added.

	valid   []byte // 1 for each value, and 0 for each null.
	data    []byte
	offsets []int32 // Where each string, list or map begins, and then where the last one ends.
	size    *int    // The table's.
}

func (c *column) len() int { return len(c.valid) }

func (c *column) hasOffsets() bool { return widths[c.kind] == 0 && c.kind != kindStruct }

func (c *column) added(validity byte) {
	c.valid = append(c.valid, validity)
	*c.size += cellBytes
}

func (c *column) appendNull() {
	switch {
	case c.kind == kindStruct:
		for _, child := range c.children {
			child.appendNull()
		}
	case c.hasOffsets():
		c.offsets = append(c.offsets, c.offsets[c.len()])
	default:
		c.data = append(c.data, make([]byte, widths[c.kind])...)
	}
	c.added(0)
}

func (c *column) appendBoolean(v bool) {
	var b byte
	if v {
		b = 1
	}
	c.data = append(c.data, b)
	c.added(1)
}

// appendInteger also serves a column that is wider than the writer's type, and those of dates and times.
func (c *column) appendInteger(n int64) {
	switch c.kind {
	case kindDouble:
		c.data = binary.NativeEndian.AppendUint64(c.data, math.Float64bits(float64(n)))
	case kindInt, kindDate:
		c.data = binary.NativeEndian.AppendUint32(c.data, uint32(n))
	default:
		c.data = binary.NativeEndian.AppendUint64(c.data, uint64(n))
	}
	c.added(1)
}

func (c *column) appendFloat(f float64) {
	if c.kind == kindFloat {
		c.data = binary.NativeEndian.AppendUint32(c.data, math.Float32bits(float32(f)))
	} else {
		c.data = binary.NativeEndian.AppendUint64(c.data, math.Float64bits(f))
	}
	c.added(1)
}

func (c *column) appendDecimal(n decimal128.Num) {
	c.data = append(c.data, arrow.Decimal128Traits.CastToBytes([]decimal128.Num{n})...)
	c.added(1)
}

func appendText[T string | []byte](c *column, text T) {
	c.data = append(c.data, text...)
	c.offsets = append(c.offsets, int32(len(c.data)))
	*c.size += len(text)
	c.added(1)
}

func (c *column) appendBytesOrNull(b []byte) {
	if b == nil {
		c.appendNull()
		return
	}
	appendText(c, b)
}

// endStruct ends a struct, in which each field that was given no value is null.
func (c *column) endStruct() {
	for _, child := range c.children {
		if child.len() == c.len() {
			child.appendNull()
		}
	}
	c.added(1)
}

// endList ends a list or a map, which has all that was appended to its children since the one before.
func (c *column) endList() {
	c.offsets = append(c.offsets, int32(c.children[0].len()))
	c.added(1)
}

// repeatsFrom reports whether two strings from a position on are equal.
func (c *column) repeatsFrom(first int) bool {
	const fewEnoughToCompareAll = 16
	text := func(i int) []byte { return c.data[c.offsets[i]:c.offsets[i+1]] }
	if c.len()-first > fewEnoughToCompareAll {
		seen := map[string]bool{}
		for i := first; i < c.len(); i++ {
			seen[string(text(i))] = true
		}
		return len(seen) < c.len()-first
	}
	for i := first; i < c.len(); i++ {
		for j := first; j < i; j++ {
			if bytes.Equal(text(i), text(j)) {
				return true
			}
		}
	}
	return false
}

// truncate keeps the first n values, and drops the parts of any that was begun but not ended.
func (c *column) truncate(n int) {
	c.valid = c.valid[:n]
	inner := n
	if c.hasOffsets() {
		c.offsets = c.offsets[:n+1]
		inner = int(c.offsets[n])
	}
	if c.kind == kindString || c.kind == kindBinary {
		c.data = c.data[:inner]
	} else {
		c.data = c.data[:n*widths[c.kind]]
	}
	for _, child := range c.children {
		child.truncate(inner)
	}
}

// take hands the values over to Arrow, and leaves the column empty.
func (c *column) take(t arrow.DataType) arrow.ArrayData {
	n, nulls := c.len(), bytes.Count(c.valid, []byte{0})
	buffers := []*memory.Buffer{bitmap(c.valid)}
	if c.hasOffsets() {
		buffers = append(buffers, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(c.offsets)))
		c.offsets = make([]int32, 1, roomFor(n+1))
	}
	var children []arrow.ArrayData
	switch c.kind {
	case kindStruct, kindList:
		children = takeAll(c.children, t)
	case kindMap:
		count, entry := c.children[0].len(), t.(*arrow.MapType).Elem()
		children = []arrow.ArrayData{array.NewData(entry, count, []*memory.Buffer{nil}, takeAll(c.children, entry), 0, 0)}
	case kindBoolean:
		buffers = append(buffers, bitmap(c.data))
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.data))
	}
	c.valid, c.data = make([]byte, 0, roomFor(n)), make([]byte, 0, roomFor(len(c.data)))
	return array.NewData(t, n, buffers, children, nulls, 0)
}

// roomFor returns a capacity for the next batch, which is likely to be much like the last.
func roomFor(last int) int { return last + last/16 }

func takeAll(columns []*column, parent arrow.DataType) []arrow.ArrayData {
	all := make([]arrow.ArrayData, len(columns))
	for i, field := range parent.(arrow.NestedType).Fields() {
		all[i] = columns[i].take(field.Type)
	}
	return all
}

// bitmap packs bytes that are 0 or 1.
func bitmap(flags []byte) *memory.Buffer {
	bits := make([]byte, bitutil.BytesForBits(int64(len(flags))))
	for i, flag := range flags {
		bits[i>>3] |= flag << (i & 7)
	}
	return memory.NewBufferBytes(bits)
}

// release frees the memory of a column that will get no more values.
func (c *column) release() {
	c.valid, c.data, c.offsets = nil, nil, nil
	for _, child := range c.children {
		child.release()
	}
}
