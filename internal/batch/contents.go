package batch

import "slices"

// Contents is a record as a consumer sees it. A key or value is nil if it is null.
// The key, the value and the headers are valid only until the visitor of EachContents returns.
type Contents struct {
	OffsetDelta int32
	Timestamp   int64
	Key, Value  []byte
	HeaderCount int
	headers     cursor
}

// EachContents is like EachRecord, but also gives each record's timestamp, value and headers, for callers that display records.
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

// fromKey returns a cursor at the key of r, which was read from encoded. It parses the first fields again because
// record.read does not keep that position: read runs for every produced record, and the write path does not need it.
func (r record) fromKey(encoded []byte) cursor {
	c := cursor{data: encoded[len(encoded)-r.size:]}
	c.skip(1)
	c.varint64()
	c.varint32()
	return c
}

// nullable reads a key or a value. It does not check for malformed fields, so record.read must have accepted the record first.
func (c *cursor) nullable() []byte {
	size := c.varint32()
	if size == none {
		return nil
	}
	c.skip(size)
	return slices.Clip(c.data[c.at-int(size) : c.at])
}
