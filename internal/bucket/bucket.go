// Package bucket stores objects in S3, in an S3-compatible store or in a folder.
//
// A driver sends one request and reports what came back. Timeouts, retries, hedging and metrics are
// the same for every driver and belong to the client in front of it.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/disk"
)

// Bucket is an object store. It is safe for concurrent use. Keys are slash-separated relative paths.
//
// A call continues for as long as its bytes move, and reports that progress to its context (see package
// progress). If the store is silent, a small call ends within 10 s. A larger call waits longer, and longer
// still on a link that has proved slow.
type Bucket interface {
	// Put stores body durably under key. After an error the object may still appear, but never in part. An abandoned request
	// may still read body after Put returns, so callers never modify it.
	Put(ctx context.Context, key string, body []byte) error
	// PutParts is like Put for a body in several parts, which it does not copy into one buffer.
	PutParts(ctx context.Context, key string, body [][]byte) error
	// Create is like Put, but never replaces an object. It returns nil if the key now holds exactly body, whichever request
	// stored it, so it is safe to repeat. It returns ErrExists if the key holds other bytes. Writers who must tell their
	// objects apart therefore put a random id in the body. After any other error the object may still appear.
	//
	// On a store without conditional writes, two calls that overlap can both succeed, and the later one's bytes stay.
	Create(ctx context.Context, key string, body []byte) error
	// GetRange returns exactly length bytes at position, in a new buffer of that size. The bytes may come from several
	// requests, so use it only for objects that are never replaced.
	GetRange(ctx context.Context, key string, position, length int64) ([]byte, error)
	// Get returns a whole object of at most 1 MiB.
	Get(ctx context.Context, key string) ([]byte, error)
	// List yields every object under a folder such as "segments/", at any depth and in no order. It holds only one page of
	// the listing in memory, and ends after an error.
	List(ctx context.Context, folder string) iter.Seq2[Object, error]
	// Delete removes objects, any number of them, and returns the keys that are gone, including those
	// that never existed. A key that fails does not stop the others; the error names it.
	Delete(ctx context.Context, keys []string) (gone []string, err error)
}

// An Object is what a listing says of one object.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Options are the parts of a bucket's configuration that its URL does not hold.
type Options struct {
	Metrics prometheus.Registerer // May be nil.
	Disk    disk.FS               // Holds a file:// bucket. Nil means the operating system's.
}

const (
	openTimeout = 5 * time.Second

	// probeKey is read to test access, and is never written. The probe is a GET because the answer to a HEAD has no body.
	// Only the body tells a missing object from a missing bucket, or a wrong access key from a wrong secret key.
	probeKey = "access-probe"
)

// Open connects to a bucket and verifies that it can be read. The bucket stays usable after ctx ends.
func Open(ctx context.Context, loc Location, opts Options) (Bucket, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()

	opened, err := open(ctx, loc, opts)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: %w", errNoAnswer, context.DeadlineExceeded)
	}
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", loc, err)
	}
	return opened, nil
}

func open(ctx context.Context, loc Location, opts Options) (*client, error) {
	store, err := openDriver(ctx, loc, opts)
	if err != nil {
		return nil, err
	}
	// Requests to a folder are not hedged, because a second request would only make a slow disk slower.
	c := newClient(store, loc.scheme != schemeFile)
	if _, err := c.read(ctx, probeKey, 0, 1); err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	if opts.Metrics == nil {
		return c, nil
	}
	return c, c.metrics.register(opts.Metrics)
}

func openDriver(ctx context.Context, loc Location, opts Options) (driver, error) {
	switch loc.scheme {
	case schemeS3:
		return openS3(ctx, loc)
	case schemeMinIO:
		return openMinIO(loc)
	case schemeFile:
		return openFolder(cmp.Or[disk.FS](opts.Disk, disk.OS{}), loc.dir)
	default:
		return nil, errors.New("no location was given")
	}
}
