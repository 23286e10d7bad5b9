package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"unicode"
)

const (
	mib         = 1 << 20
	maxGetBytes = mib
)

// A condition says when a put may store its object.
type condition int

const (
	always   condition = iota
	ifAbsent           // The put fails with ErrExists if the key is taken, or with errUnsupported if the store cannot tell.
)

// driver sends single requests to one kind of store.
type driver interface {
	put(ctx context.Context, key string, body parts, when condition) error
	// read returns the part of the range that the object has: fewer than length bytes, or none, only
	// if the object ends first. The length is positive.
	read(ctx context.Context, key string, wanted *download) ([]byte, error)
	// list returns the first page of what is under a folder.
	list(ctx context.Context, folder string) (page, error)
	// remove deletes up to maxKeys keys. An error means that the whole request failed, and the verdicts are then to be ignored.
	remove(ctx context.Context, keys []string) (verdicts, error)
}

// client implements Bucket on top of a driver.
type client struct {
	driver  driver
	metrics *metrics
	puts    *sender[parts]
	creates *sender[parts]
	appends *sender[[]byte]
	gets    *sender[[]byte]
	lists   *sender[page]
	deletes *sender[struct{}]
}

func newClient(store driver, hedge bool) *client {
	m := newMetrics()
	return &client{
		driver:  store,
		metrics: m,
		puts:    &sender[parts]{metrics: m.of("put"), hedger: newHedger(hedge), uplink: &uplink{}},
		creates: &sender[parts]{metrics: m.of("put"), hedger: newHedger(false)},
		appends: &sender[[]byte]{metrics: m.of("put"), hedger: newHedger(false)},
		gets:    &sender[[]byte]{metrics: m.of("get"), hedger: newHedger(hedge)},
		lists:   &sender[page]{metrics: m.of("list"), hedger: newHedger(false)},
		deletes: &sender[struct{}]{metrics: m.of("delete"), hedger: newHedger(false)},
	}
}

var errBadKey = errors.New("a key is a relative path without control characters or empty, . or .. parts")

// validKey reports whether key is a clean relative path. It refuses characters that XML cannot hold, because a bulk delete
// would replace them and so name another key.
func validKey(key string) bool {
	return fs.ValidPath(key) && key != "." &&
		!strings.ContainsFunc(key, unicode.IsControl) && !strings.ContainsAny(key, "\ufffe\uffff")
}

func (c *client) Put(ctx context.Context, key string, body []byte) error {
	return c.PutParts(ctx, key, parts{body})
}

func (c *client) PutParts(ctx context.Context, key string, body [][]byte) error {
	if err := c.put(ctx, key, body); err != nil {
		return fmt.Errorf("put %s: %w", key, err)
	}
	return nil
}

func (c *client) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	data, err := c.read(ctx, key, position, length)
	if err == nil && int64(len(data)) < length {
		err = ErrTruncated
	}
	if err != nil {
		return nil, fmt.Errorf("get %d bytes at %d of %s: %w", length, position, key, err)
	}
	return data, nil
}

func (c *client) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := c.readWhole(ctx, key)
	if len(data) > maxGetBytes {
		err = fmt.Errorf("the object is larger than %d bytes", maxGetBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", key, err)
	}
	return data, nil
}

func (c *client) put(ctx context.Context, key string, body parts) error {
	if !validKey(key) {
		return errBadKey
	}
	_, err := c.puts.call(ctx, body.size(), func(ctx context.Context) (parts, error) {
		return body, c.driver.put(ctx, key, body, always)
	})
	return err
}

func (c *client) read(ctx context.Context, key string, position, length int64) ([]byte, error) {
	switch {
	case !validKey(key):
		return nil, errBadKey
	case position < 0 || length < 0 || length > math.MaxInt64-position:
		return nil, errors.New("the range is invalid")
	case length == 0: // HTTP has no way to ask for an empty range.
		return []byte{}, nil
	}
	wanted := &download{position: position, length: length}
	for {
		before := wanted.received.Load()
		data, err := c.gets.call(ctx, length, func(ctx context.Context) ([]byte, error) {
			return c.driver.read(ctx, key, wanted)
		})
		// A call that failed but received some bytes is made again, so a download continues for as long as it makes progress.
		if err == nil || isFinal(err) || wanted.received.Load() == before {
			return data, err
		}
	}
}

// readWhole reads a whole object. Each request starts from the first byte, so an object that is replaced meanwhile is never
// read half old and half new.
func (c *client) readWhole(ctx context.Context, key string) ([]byte, error) {
	if !validKey(key) {
		return nil, errBadKey
	}
	return c.gets.call(ctx, maxGetBytes, func(ctx context.Context) ([]byte, error) {
		return c.driver.read(ctx, key, &download{length: maxGetBytes + 1})
	})
}
