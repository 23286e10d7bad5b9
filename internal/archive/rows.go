package archive

import (
	"encoding/binary"
	"iter"
	"math"
)

// null is the length that stands for NULL.
const null = math.MaxUint32

// Rows is a list of rows. A value is in Postgres's binary format, and nil is NULL. The zero value is an empty list.
//
// The rows are packed as the tuples of a binary COPY: a count of values (2 bytes), and each value's length (4) and bytes.
type Rows struct {
	count int
	data  []byte
}

// Append adds a row. It copies the values.
func (r *Rows) Append(values ...[]byte) {
	size := 2 + 4*len(values)
	for _, value := range values {
		size += len(value)
	}
	// append grows a large slice by only a quarter, which would copy each row about four times.
	if len(r.data)+size > cap(r.data) {
		r.data = append(make([]byte, 0, 2*len(r.data)+size), r.data...)
	}
	r.count++
	r.data = binary.BigEndian.AppendUint16(r.data, uint16(len(values)))
	for _, value := range values {
		if value == nil {
			r.data = binary.BigEndian.AppendUint32(r.data, null)
			continue
		}
		r.data = binary.BigEndian.AppendUint32(r.data, uint32(len(value)))
		r.data = append(r.data, value...)
	}
}

// Len returns the number of rows.
func (r Rows) Len() int { return r.count }

// Tuples returns the rows as a binary COPY sends them between its header and its trailer.
func (r Rows) Tuples() []byte { return r.data }

// All yields each row's values. It reuses the list for the next row, but the values themselves stay valid.
func (r Rows) All() iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		var values [][]byte
		for in := (cursor{rest: r.data}); len(in.rest) > 0; {
			values = values[:0]
			for range in.uint16() {
				values = append(values, in.value())
			}
			if !yield(values) {
				return
			}
		}
	}
}

// countRows counts packed rows. It reports false unless each is whole and has exactly width values.
func countRows(data []byte, width int) (count int, ok bool) {
	in := cursor{rest: data}
	for ; len(in.rest) > 0; count++ {
		if in.uint16() != width {
			return 0, false
		}
		for range width {
			in.value()
		}
	}
	return count, !in.short
}

// A cursor reads big-endian fields. Once a field runs past the end, short is set and every field is zero.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) bytes(n int64) []byte {
	if n > int64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) integer(size int64) (n int64) {
	for _, b := range c.bytes(size) {
		n = n<<8 | int64(b)
	}
	return n
}

func (c *cursor) uint16() int   { return int(c.integer(2)) }
func (c *cursor) uint32() int64 { return c.integer(4) }
func (c *cursor) int64() int64  { return c.integer(8) }
func (c *cursor) text() string  { return string(c.bytes(c.integer(1))) }

func (c *cursor) value() []byte {
	if length := c.uint32(); length != null {
		return c.bytes(length)
	}
	return nil
}
