package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

func (c *client) Create(ctx context.Context, key string, body []byte) error {
	if err := c.create(ctx, key, body); err != nil {
		return fmt.Errorf("create %s: %w", key, err)
	}
	return nil
}

func (c *client) create(ctx context.Context, key string, body []byte) error {
	// Some stores ignore the condition and replace the object. Looking first protects it there too, unless two writers race.
	if err := c.compare(ctx, key, body); err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	// The request is sent even if the object already has these bytes, because on a folder its name may not be durable yet.
	_, err := c.creates.call(ctx, int64(len(body)), func(ctx context.Context) (parts, error) {
		err := c.driver.put(ctx, key, parts{body}, ifAbsent)
		if errors.Is(err, errUnsupported) {
			err = c.driver.put(ctx, key, parts{body}, always)
		}
		return parts{body}, err
	})
	if !errors.Is(err, ErrExists) {
		return err
	}
	// The object may be this caller's own, from a request whose answer was lost.
	if err = c.compare(ctx, key, body); errors.Is(err, ErrNotFound) {
		return errors.New("the store said that the object exists, and then that it does not")
	}
	return err
}

// compare returns nil if the object has exactly these bytes, and ErrExists if it has others.
func (c *client) compare(ctx context.Context, key string, body []byte) error {
	stored, err := c.read(ctx, key, 0, int64(len(body))+1)
	if err == nil && !bytes.Equal(stored, body) {
		return ErrExists
	}
	return err
}
