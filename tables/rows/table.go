package rows

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
)

// ownShapes are the columns that come from no writer's schema.
type ownShapes struct {
	all                                               *shape
	kafka, partition, offset, timestamp, key          *shape
	headers, header, headerKey, headerValue           *shape
	originalTimestamp                                 *shape
	raw                                               *shape // In raw mode.
	schemaID, original, undecodable, badValue, reason *shape // In schema mode.
}

func newOwnShapes(mode Mode) (o ownShapes) {
	field := func(name string, k kind) *shape { return scalar(k).named(name) }
	o.partition, o.offset = field("partition", kindInt), field("offset", kindLong)
	o.timestamp, o.key = field("timestamp", kindTimestampTz), field("key", kindBinary)
	o.headerKey, o.headerValue = field("key", kindString), field("value", kindBinary)
	o.header = structOf(o.headerKey, o.headerValue)
	o.headers = listOf(o.header).named("headers")
	o.originalTimestamp = field("original_timestamp", kindLong)
	o.kafka = structOf(o.partition, o.offset, o.timestamp, o.key, o.headers, o.originalTimestamp).named("kafka").as(formOwn)
	if mode == Raw {
		o.raw = field("value", kindBinary).as(formOwn)
		o.all = structOf(o.kafka, o.raw)
		return o
	}
	o.schemaID, o.original = field("schema_id", kindInt), field("original", kindBinary)
	o.kafka.parts = append(o.kafka.parts, o.schemaID, o.original)
	o.badValue, o.reason = field("value", kindBinary), field("reason", kindString)
	o.undecodable = structOf(o.badValue, o.reason).named("undecodable").as(formOwn)
	o.all = structOf(o.kafka, o.undecodable)
	return o
}

// A table is the columns of one Iceberg schema, with the rows that wait in them.
type table struct {
	schema *iceberg.Schema
	arrow  *arrow.Schema
	root   *column
	shapes ownShapes

	// These two structs share out the root's children, so that a value can be ended or taken back apart from its row.
	own, value *column

	size        int
	undecodable int
}

// newTable returns an empty table with the columns of from, and any more that the mode and a writer's value need.
// Its schema is from itself if nothing had to change.
func newTable(mode Mode, from *iceberg.Schema, value *shape) (*table, error) {
	root, err := columnOf(iceberg.NestedField{Type: new(from.AsStruct())})
	if err != nil {
		return nil, err
	}
	t := &table{schema: from, root: root, shapes: newOwnShapes(mode)}
	f := fitter{lastID: from.HighestFieldID()}
	for _, s := range []*shape{t.shapes.all, value} {
		if err := f.fitFields(root, s, ""); err != nil {
			return nil, err
		}
	}
	if f.changed {
		t.schema = iceberg.NewSchema(from.ID+1, root.icebergFields()...)
	}
	t.arrow = arrow.NewSchema(root.arrowFields(), nil)
	t.adopt(root)
	t.own = &column{valueType: root.valueType, size: &t.size}
	t.value = &column{valueType: root.valueType, size: &t.size}
	for _, c := range root.children {
		if c.form == formOwn {
			t.own.children = append(t.own.children, c)
		} else {
			t.value.children = append(t.value.children, c)
		}
	}
	value.into = t.value
	return t, nil
}

// adopt makes a column and its children ready for values.
func (t *table) adopt(c *column) {
	c.size = &t.size
	if c.hasOffsets() {
		c.offsets = []int32{0}
	}
	for _, child := range c.children {
		t.adopt(child)
	}
}

// fit points a writer's value at this table if that has all the columns it needs, and otherwise at an empty, wider one.
func (t *table) fit(mode Mode, value *shape) (*table, error) {
	wider, err := newTable(mode, t.schema, value)
	if err != nil || wider.schema != t.schema {
		return wider, err
	}
	value.into = t.value
	return t, new(fitter).fitFields(t.root, value, "")
}

func (t *table) len() int { return t.own.len() }

// A row may take baseRowBytes, and rowBytesPerByte more for each byte of its value, up to maxRowBytes.
// Without a limit a few bytes could stand for billions of nulls, or of copies of an enum's symbol.
const (
	baseRowBytes    = 256 << 10
	rowBytesPerByte = 256
	maxRowBytes     = 64 << 20
)

// writeValue writes a payload into the value's columns, or else leaves them as they were.
func (t *table) writeValue(r *row, p *plan, payload []byte) error {
	before := t.size
	*r = row{size: &t.size, maxSize: before + min(baseRowBytes+rowBytesPerByte*len(payload), maxRowBytes)}
	p.write(r, payload)
	err := r.failure()
	if err != nil {
		t.value.truncate(t.len())
		t.size = before
	}
	return err
}

// keepUndecodable stands in for writeValue.
func (t *table) keepUndecodable(value []byte, reason error) {
	const maxReasonRunes = 500
	appendText(t.shapes.badValue.into, value)
	appendText(t.shapes.reason.into, strings.ToValidUTF8(fmt.Sprintf("%.*s", maxReasonRunes, reason), "\uFFFD"))
	t.shapes.undecodable.into.endStruct()
	t.undecodable++
}

// endRow adds what Kafka knows of a record, and a null to each column that was given nothing.
func (t *table) endRow(r *Record) {
	s := &t.shapes
	s.partition.into.appendInteger(int64(r.Partition))
	s.offset.into.appendInteger(r.Offset)
	at := r.Time()
	s.timestamp.into.appendInteger(at.UnixMicro())
	if at.UnixMilli() != r.Timestamp {
		s.originalTimestamp.into.appendInteger(r.Timestamp)
	}
	s.key.into.appendBytesOrNull(r.Key)
	for _, h := range r.Headers {
		appendText(s.headerKey.into, strings.ToValidUTF8(h.Key, "\uFFFD")) // As Kafka's Java client reads it.
		s.headerValue.into.appendBytesOrNull(h.Value)
		s.header.into.endStruct()
	}
	s.headers.into.endList()
	s.kafka.into.endStruct()
	if t.value.len() == t.len() {
		t.value.appendNull()
	}
	t.own.endStruct()
}

// take returns the rows, and leaves the table empty.
func (t *table) take() Batch {
	columns := make([]arrow.Array, len(t.root.children))
	for i, c := range t.root.children {
		columns[i] = array.MakeFromData(c.take(t.arrow.Field(i).Type))
	}
	batch := Batch{Schema: t.schema, Rows: array.NewRecordBatch(t.arrow, columns, int64(t.len())), Undecodable: t.undecodable}
	t.own.valid, t.value.valid, t.size, t.undecodable = nil, nil, 0, 0
	return batch
}
