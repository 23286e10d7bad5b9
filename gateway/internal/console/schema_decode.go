package console

import (
	"context"
	"time"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
)

const (
	// Other pages of records wait while a schema is looked up. So a lookup is given little time, and after one has failed, a request
	// makes no other for as long as a page may take.
	lookupTimeout = 2 * time.Second
	// maxDecodedBytes is the largest key or value that is decoded.
	maxDecodedBytes = 4 << 20
)

// storedRegistry is the cluster's own registry, with a time limit on each lookup.
type storedRegistry struct{ sources serde.Registry }

func (c *console) registry() storedRegistry { return storedRegistry{c.Store.Schemas.Sources()} }

func (s storedRegistry) ByID(ctx context.Context, id int32) (schema.Source, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return s.sources.ByID(ctx, id)
}

func (s storedRegistry) ByVersion(ctx context.Context, name string, version int) (schema.Source, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return s.sources.ByVersion(ctx, name, version)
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
