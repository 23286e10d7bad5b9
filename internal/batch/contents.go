package batch

import "slices"

// Contents is a record as a consumer sees it. A key or value is nil if it is null.
// All of it is valid only during the call that was given it.
type Contents struct {
	OffsetDelta int32
	Timestamp   int64
	Key, Value  []byte
	HeaderCount int
	headers     cursor
}

// EachContents is EachRecord for those who show records.
func (b Batch) EachContents(visit func(Contents)) error {
	if err := b.Verify(); err != nil {
		return err
	}
	return b.withRecords(MaxExpandedBytes, func(records []byte) error {
		return b.walk(records, func(r record, encoded []byte) {
			c := r.fromKey(encoded)
			contents := Contents{OffsetDelta: r.offsetDelta, Timestamp: b.timestampOf(r), Key: c.nullable(), Value: c.nullable()}
			contents.HeaderCount = int(c.varint32())
			contents.headers = c
			visit(contents)
		})
	})
}

// Headers yields each header's key and value.
func (c Contents) Headers(yield func(key, value []byte) bool) {
	for range c.HeaderCount {
		if !yield(c.headers.nullable(), c.headers.nullable()) {
			return
		}
	}
}

// fromKey goes over the bytes that r was read from again, so that producers do not pay for what only others need.
func (r record) fromKey(encoded []byte) cursor {
	c := cursor{data: encoded[len(encoded)-r.size:]}
	c.skip(1)
	c.varint64()
	c.varint32()
	return c
}

// nullable is only for a record that has been read.
func (c *cursor) nullable() []byte {
	size := c.varint32()
	if size == none {
		return nil
	}
	c.skip(size)
	return slices.Clip(c.data[c.at-int(size) : c.at])
}
