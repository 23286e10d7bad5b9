// Package rows turns a topic's records into the rows of an Iceberg table, as Arrow batches. It does no I/O.
//
// Every table has the struct kafka, with partition, offset, timestamp, key, headers (a list of key and value) and original_timestamp.
// In raw mode its only other column is value, with the value's bytes. In schema mode it has:
//
//	kafka.schema_id     The id of the schema that the record names. It is null for a tombstone, and if there is no such id.
//	kafka.original      The value's bytes, only if the columns hold less than all of it, such as a time's nanoseconds.
//	undecodable.value   The bytes of a value that could not be decoded. The struct is null in every other row.
//	undecodable.reason  Why it could not.
//	...                 A column for each field of the value, or the one column value if the value is not a record.
//
// Columns are added and widened as records of new schemas arrive, and are never dropped or renamed.
// The Iceberg schema is all the state there is: where a column's name does not say what it holds, its doc does.
// docs/reference/table-columns.md has the mapping of types.
package rows

import (
	"context"
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
)

// A Mode says what becomes of a record's value. Its text is that of the topic's config.
type Mode string

// The modes.
const (
	Raw     Mode = "raw"
	Decoded Mode = "schema"
)

// TimestampColumn is the column by whose day a table is partitioned. It is never null.
const TimestampColumn = "kafka.timestamp"

// A Record is a record of a topic. A nil key or value is null. A [Builder] keeps none of its slices.
type Record struct {
	Partition  int32
	Offset     int64
	Timestamp  int64 // In milliseconds since 1970.
	Key, Value []byte
	Headers    []Header
}

// A Header is one of a record's headers.
type Header struct {
	Key   string
	Value []byte
}

// Many readers fail on a time outside the years 1 to 9999, so such a time is moved to the nearer end of that range.
const (
	firstSecond = -62135596800
	lastSecond  = 253402300799
)

// Time returns what the record's row has in [TimestampColumn].
func (r *Record) Time() time.Time {
	return time.UnixMilli(min(max(r.Timestamp, firstSecond*1000), lastSecond*1000+999)).UTC()
}

// unframe returns the schema that a record names for its value, and the payload. A header outranks the value's first bytes.
func (r *Record) unframe() (name serde.Name, payload []byte, _ error) {
	var header []byte
	for _, h := range r.Headers {
		if h.Key == serde.ValueHeader {
			header = h.Value
		}
	}
	if header == nil {
		id, payload, framed := schema.Unframe(r.Value)
		if !framed {
			return name, nil, errNotFramed
		}
		return serde.Name{ID: id}, payload, nil
	}
	part := serde.Part{Data: r.Value, Header: header}
	name, named := part.Name()
	if !named {
		return name, nil, errBadHeader
	}
	return name, part.Payload(), nil
}

// A Lookup returns the registry's schema of a name, as formats.Parse returns it, and its id, which it gives even with an error
// if it is known. A [Builder] remembers the answers.
// An error that wraps [ErrNoSchema] makes the record undecodable. Any other is an outage, which [Builder.Append] returns.
type Lookup func(ctx context.Context, name serde.Name) (schema.Schema, int32, error)

// ErrNoSchema says that asking again will not help: the registry has no such schema, or it cannot be parsed.
var ErrNoSchema = errors.New("the registry has no usable schema of this id")

// A Batch is rows that have one schema, in the order in which they were appended.
type Batch struct {
	// Schema is the same pointer for as long as the columns stay the same. A changed schema has the next schema id,
	// and only adds to or widens the one before. Its field ids must reach the table's metadata as they are.
	Schema *iceberg.Schema

	// Rows has the Arrow types and field ids that iceberg-go derives from Schema. Its memory is the garbage collector's.
	Rows arrow.RecordBatch

	Undecodable int // How many of the rows are.
}
