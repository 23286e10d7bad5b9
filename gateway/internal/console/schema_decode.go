package console

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

const (
	// Other pages of records wait while a schema is looked up. So a lookup is given little time, and after one has failed, a request
	// makes no other for as long as a page may take.
	lookupTimeout = 2 * time.Second
	// maxDecodedBytes is the largest key or value that is decoded.
	maxDecodedBytes = 4 << 20
)

const errNoSchema = serde.Unusable("the registry does not have it")

// storedRegistry is the cluster's own registry, as a [serde.Registry].
type storedRegistry struct{ store *schemas.Store }

func (c *console) registry() storedRegistry { return storedRegistry{c.Store.Schemas} }

func (s storedRegistry) ByID(ctx context.Context, id int32) (source schema.Source, _ error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := s.store.Schema(ctx, schemas.ID(id))
	if errors.Is(err, metadata.ErrNotFound) {
		return source, errNoSchema
	}
	if err != nil {
		return source, err
	}
	source = schema.Source{Format: schema.Format(found.Type), Text: found.Text}
	for _, ref := range found.References {
		source.References = append(source.References, schema.Reference{Name: ref.Name, Subject: ref.Subject, Version: int(ref.Version)})
	}
	return source, nil
}

func (s storedRegistry) ByVersion(ctx context.Context, name string, version int) (schema.Source, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	subject, err := s.store.Subject(ctx, name)
	if err != nil {
		return schema.Source{}, err
	}
	for _, v := range subject.Versions {
		if int(v.Number) == version {
			return s.ByID(ctx, int32(v.ID))
		}
	}
	return schema.Source{}, errNoSchema
}

// A decoding turns the keys and values of one request into JSON.
type decoding struct {
	failure error // The last failure of the registry. A search may then have missed records.
	failed  time.Time
	decoder *serde.Decoder
}

func (c *console) newDecoding() *decoding { return &decoding{decoder: serde.NewDecoder(c.registry())} }

// within returns the function that decodes while ctx lasts.
func (d *decoding) within(ctx context.Context) records.Decode {
	return func(data []byte) serde.Decoded {
		if len(data) > maxDecodedBytes {
			return serde.Decoded{Problem: "it is too large for the console; silt consume --decode shows it"}
		}
		if time.Since(d.failed) >= pageTimeout {
			decoded, err := d.decoder.Decode(ctx, data)
			if err == nil {
				return decoded
			}
			d.failure, d.failed = err, time.Now()
		}
		return serde.Decoded{Problem: "the registry cannot be read just now"}
	}
}
