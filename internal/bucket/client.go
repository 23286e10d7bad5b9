package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
)

const (
	mib         = 1 << 20
	maxGetBytes = mib
)

// driver sends single requests to one kind of store.
type driver interface {
	put(ctx context.Context, key string, body []byte) error
	// read returns the part of the range that the object has: fewer than length bytes, or none, only
	// if the object ends first. The length is positive.
	read(ctx context.Context, key string, position, length int64) ([]byte, error)
}

// client makes a Bucket of a driver.
type client struct {
	driver     driver
	metrics    *metrics
	puts, gets *sender
}

func newClient(store driver, hedge bool) *client {
	m := newMetrics()
	return &client{
		driver:  store,
		metrics: m,
		puts:    &sender{metrics: m.of("put"), hedger: newHedger(hedge)},
		gets:    &sender{metrics: m.of("get"), hedger: newHedger(hedge)},
	}
}

var errBadKey = errors.New("a key is a relative path without empty, . or .. parts")

func validKey(key string) bool { return fs.ValidPath(key) && key != "." }

func (c *client) Put(ctx context.Context, key string, body []byte) error {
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
	data, err := c.read(ctx, key, 0, maxGetBytes+1)
	if len(data) > maxGetBytes {
		err = fmt.Errorf("the object is larger than %d bytes", maxGetBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", key, err)
	}
	return data, nil
}

func (c *client) put(ctx context.Context, key string, body []byte) error {
	if !validKey(key) {
		return errBadKey
	}
	_, err := c.puts.call(ctx, int64(len(body)), func(ctx context.Context) ([]byte, error) {
		return body, c.driver.put(ctx, key, body)
	})
	return err
}

func (c *client) read(ctx context.Context, key string, position, length int64) ([]byte, error) {
	switch {
	case !validKey(key):
		return nil, errBadKey
	case position < 0 || length < 0 || length > math.MaxInt64-position:
		return nil, errors.New("the range is invalid")
	case length == 0: // HTTP has no way to ask for nothing.
		return []byte{}, nil
	}
	return c.gets.call(ctx, length, func(ctx context.Context) ([]byte, error) {
		return c.driver.read(ctx, key, position, length)
	})
}
