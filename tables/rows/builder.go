package rows

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/avro"
	"github.com/silt/silt/internal/schema/jsonschema"
	"github.com/silt/silt/internal/schema/protobuf"
	"github.com/silt/silt/internal/serde"
)

const (
	maxWriters    = 128       // Schemas whose plans a Builder keeps. At this many it forgets one.
	maxBatchBytes = 512 << 20 // A batch ends here, well before Arrow's 32-bit offsets would overflow.
)

var (
	errNotFramed = errors.New("the value does not begin with a zero byte and a schema's id")
	errBadHeader = errors.New("the header " + serde.ValueHeader + " has neither a schema's id nor its GUID")
)

// NewSchema returns the schema with which to create a table.
func NewSchema(mode Mode) *iceberg.Schema {
	root := &column{}
	if err := new(fitter).fitFields(root, newOwnShapes(mode).all, ""); err != nil {
		panic(err) // Nothing can clash in an empty table.
	}
	return iceberg.NewSchema(0, root.icebergFields()...)
}

// A Builder gathers the rows of one table. It is for one goroutine.
type Builder struct {
	mode    Mode
	lookup  Lookup
	writers map[serde.Name]namedWriter
	unknown []serde.Name // The names among the writers that the registry did not have.

	open  *table
	row   row
	ended []Batch

	endedRows, endedSize int
}

// A writer returns the plan for a payload of one schema, or the reason why there is none.
type writer func(payload []byte) (*plan, error)

// A namedWriter is the writer for the schema that some records name.
type namedWriter struct {
	writer writer
	id     int32
	hasID  bool // It is false for a GUID that the registry does not have.
}

// NewBuilder starts from a table's current schema, with its docs. If the table was made in the other mode,
// the columns that this mode needs are added. In raw mode lookup may be nil.
func NewBuilder(mode Mode, current *iceberg.Schema, lookup Lookup) (*Builder, error) {
	t, err := newTable(mode, current, structOf())
	if err != nil {
		return nil, err
	}
	return &Builder{mode: mode, lookup: lookup, writers: map[serde.Name]namedWriter{}, open: t}, nil
}

// Schema returns the latest schema, which is the one given to [NewBuilder] until a column changes.
func (b *Builder) Schema() *iceberg.Schema { return b.open.schema }

// Len returns the number of rows that wait for [Builder.Flush].
func (b *Builder) Len() int { return b.endedRows + b.open.len() }

// Size returns about how many bytes those rows take.
func (b *Builder) Size() int { return b.endedSize + b.open.size }

// Append adds one row. A bad record is a row too, so the only error is that of the lookup, and then nothing is added.
func (b *Builder) Append(ctx context.Context, r *Record) error {
	if b.open.size > maxBatchBytes {
		b.endBatch()
	}
	switch {
	case r.Value == nil:
	case b.mode == Raw:
		appendText(b.open.shapes.raw.into, r.Value)
	default:
		if err := b.appendDecoded(ctx, r); err != nil {
			return err
		}
	}
	b.open.endRow(r)
	return nil
}

func (b *Builder) appendDecoded(ctx context.Context, r *Record) error {
	name, payload, err := r.unframe()
	if err != nil {
		b.open.keepUndecodable(r.Value, err)
		return nil
	}
	w, err := b.writerOf(ctx, name)
	if err != nil {
		return err
	}
	if err := b.decode(w.writer, payload); err != nil {
		b.open.keepUndecodable(r.Value, fmt.Errorf("schema %s: %w", name, err))
	} else if b.row.partial {
		appendText(b.open.shapes.original.into, r.Value)
	}
	if w.hasID {
		b.open.shapes.schemaID.into.appendInteger(int64(w.id))
	}
	return nil
}

// Flush returns the waiting rows: no batch if there are none, and a further one for each change of the schema.
func (b *Builder) Flush() []Batch {
	b.endBatch()
	for _, name := range b.unknown {
		delete(b.writers, name) // It may yet be imported.
	}
	batches := b.ended
	b.ended, b.endedRows, b.endedSize, b.unknown = nil, 0, 0, nil
	return batches
}

func (b *Builder) endBatch() {
	if b.open.len() > 0 {
		b.endedRows, b.endedSize = b.Len(), b.Size()
		b.ended = append(b.ended, b.open.take())
	}
}

// decode writes a payload into the value's columns. The table changes only for a payload that decodes,
// since any bytes can look as if they began with some other topic's schema id.
func (b *Builder) decode(w writer, payload []byte) error {
	p, err := w(payload)
	if err != nil {
		return err
	}
	if p.base != b.open {
		p.base = b.open
		p.fitted, p.misfit = b.open.fit(b.mode, p.value)
	}
	if p.misfit != nil {
		return p.misfit
	}
	if err := p.fitted.writeValue(&b.row, p, payload); err != nil {
		return err
	}
	if p.fitted != b.open {
		b.endBatch()
		b.open.root.release() // Other plans point at the old table until they are next used.
		b.open, p.base = p.fitted, p.fitted
	}
	return nil
}

func (b *Builder) writerOf(ctx context.Context, name serde.Name) (namedWriter, error) {
	if w, known := b.writers[name]; known {
		return w, nil
	}
	s, id, err := b.lookup(ctx, name)
	if err != nil && !errors.Is(err, ErrNoSchema) {
		return namedWriter{}, fmt.Errorf("look up schema %s: %w", name, err)
	}
	for other := range b.writers {
		if len(b.writers) < maxWriters {
			break
		}
		delete(b.writers, other)
	}
	w := namedWriter{id: id, hasID: id != 0 || name == serde.Name{}}
	if err != nil {
		w.writer, b.unknown = refuse(err), append(b.unknown, name)
	} else {
		w.writer = newWriter(s)
	}
	b.writers[name] = w
	return w, nil
}

func newWriter(s schema.Schema) writer {
	switch s := s.(type) {
	case *avro.Schema:
		return always(avroPlan(s))
	case *jsonschema.Schema:
		return always(jsonPlan(s))
	case *protobuf.Schema:
		return protobufWriter(s)
	}
	return refuse(fmt.Errorf("tables do not take the format %s", s.Format()))
}

func always(p *plan, err error) writer { return func([]byte) (*plan, error) { return p, err } }

func refuse(err error) writer { return always(nil, err) }
