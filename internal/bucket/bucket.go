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
// A call goes on for as long as its bytes move, which it reports to its context (see package progress). If the store
// is silent, a small call ends within 10 s. Larger ones wait longer, and longer still on a link that has proved slow.
type Bucket interface {
	// Put stores body durably under key. After an error the object may or may not appear, whole.
	// An abandoned request may still read body after Put returns, so callers never modify it.
	Put(ctx context.Context, key string, body []byte) error
	// PutParts is Put for a body that lies in several places, and saves joining them.
	PutParts(ctx context.Context, key string, body [][]byte) error
	// GetRange returns exactly length bytes at position, in a fresh buffer of that size.
	// They may come from several requests, so it is for objects that are never replaced.
	GetRange(ctx context.Context, key string, position, length int64) ([]byte, error)
	// Get returns a whole object of at most 1 MiB.
	Get(ctx context.Context, key string) ([]byte, error)
	// List yields every object under a folder such as "segments/", at any depth and in no order, a page
	// at a time (bounded memory). It ends after an error.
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

	// probeKey is read and never written. A GET is the probe because a HEAD's answer has no body,
	// and only the body tells a missing object from a missing bucket, or one bad key from the other.
	probeKey = "access-probe"
)

// Open connects to a bucket and verifies that it can be read. The context covers only that.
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
	// A second request to a slow disk would only make it slower.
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
