package bucket

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
)

const (
	// maxKeys is S3's limit on a page of a listing and on a bulk delete.
	maxKeys = 1000
	// keyWeight is what listing or deleting a key counts as in a timeout, in bytes.
	keyWeight = mib / 32
)

// page is part of a listing. However short, it is the last only if next is nil.
type page struct {
	objects []Object
	next    request[page] // May be sent any number of times.
}

var errBadFolder = errors.New("a folder is a relative path that ends in a slash")

func (c *client) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if err := c.list(ctx, folder, yield); err != nil {
			yield(Object{}, fmt.Errorf("list %s: %w", folder, err))
		}
	}
}

func (c *client) list(ctx context.Context, folder string, yield func(Object, error) bool) error {
	// Without the slash, S3 would also list every sibling whose name starts the same.
	if name, closed := strings.CutSuffix(folder, "/"); !closed || !validKey(name) {
		return errBadFolder
	}
	next := func(ctx context.Context) (page, error) { return c.driver.list(ctx, folder) }
	for next != nil {
		listed, err := c.lists.call(ctx, maxKeys*keyWeight, next)
		if err != nil {
			return err
		}
		for _, object := range listed.objects {
			// What no key can name, such as a console's marker for a folder, is someone else's.
			if validKey(object.Key) && strings.HasPrefix(object.Key, folder) && !yield(object, nil) {
				return nil
			}
		}
		next = listed.next
	}
	return nil
}
