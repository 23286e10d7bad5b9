package records

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/serde"
)

const (
	// maxDecodedBytes is the largest key or value that is decoded.
	maxDecodedBytes = 4 << 20
	// A batch is read up to maxReadings times, and up to maxLacking schemas are loaded between two readings.
	maxReadings, maxLacking = 4, 256
)

var errManySchemas = errors.New("a batch names more schemas than the console loads")

// A Decoding turns the keys and values of one request into JSON. A batch is read under a lock, with a workspace that producers need,
// so decoding never waits for a schema. It notes those that it lacks, and the batch is read again once they are loaded.
type Decoding struct {
	Failure error // The last reason why a schema was not loaded. A search may then have missed records.

	decoder *serde.Decoder
	lacking []serde.Name
	rest    time.Duration
	failed  time.Time
}

// NewDecoding returns a Decoding that leaves the registry alone for the time rest after it has failed.
func NewDecoding(r serde.Registry, rest time.Duration) *Decoding {
	return &Decoding{decoder: serde.NewDecoder(r), rest: rest}
}

// decode returns the zero value for a part that names no schema, and if d is nil.
func (d *Decoding) decode(p serde.Part) serde.Decoded {
	name, named := p.Name()
	if d == nil || !named {
		return serde.Decoded{}
	}
	if len(p.Data) > maxDecodedBytes {
		return serde.Decoded{Problem: "it is too large for the console; silt consume --decode shows it"}
	}
	if decoded, done := d.decoder.DecodeAtOnce(p); done {
		return decoded
	}
	if len(d.lacking) < maxLacking && !slices.Contains(d.lacking, name) {
		d.lacking = append(d.lacking, name)
	}
	return serde.Decoded{Problem: "its schema cannot be read just now"}
}

// loadLacking loads the schemas that a reading has lacked, and reports whether another reading would decode more.
func (d *Decoding) loadLacking(ctx context.Context, readings int) (again bool) {
	lacking := d.lacking
	d.lacking = nil
	if len(lacking) == 0 || time.Since(d.failed) < d.rest {
		return false
	}
	if readings == maxReadings {
		d.Failure = errManySchemas
		return false
	}
	for i, name := range lacking {
		if err := d.decoder.Load(ctx, name); err != nil {
			d.Failure, d.failed = err, time.Now()
			return i > 0
		}
	}
	return true
}

// WithSchemas calls read, and calls it again if the view lacked schemas that it has now. So read must begin afresh each time.
func (v View) WithSchemas(ctx context.Context, read func() error) error {
	for readings := 1; ; readings++ {
		if err := read(); err != nil || v.decoding == nil || !v.decoding.loadLacking(ctx, readings) {
			return err
		}
	}
}

func (r Raw) key() serde.Part   { return r.part(r.Key, serde.KeyHeader) }
func (r Raw) value() serde.Part { return r.part(r.Value, serde.ValueHeader) }

func (r Raw) part(data []byte, header string) serde.Part {
	part := serde.Part{Data: data}
	for key, value := range r.Headers {
		if string(key) == header {
			part.Header = value
		}
	}
	return part
}
