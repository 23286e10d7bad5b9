package batch

import (
	"encoding/binary"
	"errors"
	"math"
)

var (
	errRecordLength = errors.New("its length is missing or reaches past the batch")
	errRecordFields = errors.New("its fields do not add up to its length")
)

// record is what a broker needs to know of a record. A record has these fields, in which numbers are zigzag varints:
//
//	length, an unused byte, timestamp delta, offset delta, key, value, header count, (header key, header value)...
//
// Keys and values are a length, -1 for null, and that many bytes. A header's key is never null.
type record struct {
	size           int
	timestampDelta int64
	offsetDelta    int32
	hasKey         bool
}

// read parses the first of the records into r and returns the others.
func (r *record) read(records []byte) (rest []byte, err error) {
	c := cursor{data: records}
	size := c.varint32()
	if c.failed || size < 0 || int(size) > c.remaining() {
		return nil, errRecordLength
	}
	end := c.at + int(size)
	c.data = records[:end]

	r.size = int(size)
	c.skip(1)
	r.timestampDelta = c.varint64()
	r.offsetDelta = c.varint32()
	r.hasKey = c.skipNullable()
	c.skipNullable()
	headers := c.varint32()
	for ; headers > 0 && !c.failed; headers-- {
		c.skip(c.varint32())
		c.skipNullable()
	}
	if c.failed || headers < 0 || c.remaining() > 0 {
		return nil, errRecordFields
	}
	return records[end:], nil
}

// createTime is the timestamp that the producer gave to one of the batch's records.
func (b Batch) createTime(r record) int64 {
	return b.int64At(baseTimestampAt) + r.timestampDelta
}

// cursor reads the fields of a record. It remembers a failure, so that one check covers all of them.
type cursor struct {
	data   []byte
	at     int
	failed bool
}

func (c *cursor) remaining() int { return len(c.data) - c.at }

func (c *cursor) varint64() int64 {
	v, size := binary.Varint(c.data[c.at:])
	if size <= 0 {
		c.failed = true
		return 0
	}
	c.at += size
	return v
}

// varint32 reads a 32-bit number. It refuses one that is padded to more than five bytes, because consumers do.
func (c *cursor) varint32() int32 {
	if c.at < len(c.data) && c.data[c.at] < 0x80 { // Most numbers take one byte.
		zigzag := int32(c.data[c.at])
		c.at++
		return zigzag>>1 ^ -(zigzag & 1)
	}
	v, size := binary.Varint(c.data[c.at:])
	if size <= 0 || size > binary.MaxVarintLen32 || v < math.MinInt32 || v > math.MaxInt32 {
		c.failed = true
		return 0
	}
	c.at += size
	return int32(v)
}

func (c *cursor) skip(size int32) {
	if size < 0 || int(size) > c.remaining() {
		c.failed = true
		return
	}
	c.at += int(size)
}

func (c *cursor) skipNullable() (present bool) {
	size := c.varint32()
	if size == none {
		return false
	}
	c.skip(size)
	return true
}
