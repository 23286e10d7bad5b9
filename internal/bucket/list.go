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
	// keyWeight is how many bytes one listed or deleted key counts as when a request's timeout is worked out.
	keyWeight = mib / 32
)

// page is part of a listing. It is the last page only if next is nil, however few objects it has.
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
			// An object whose name is not a valid key, such as a web console's marker for a folder, was not written by Silt.
			if validKey(object.Key) && strings.HasPrefix(object.Key, folder) && !yield(object, nil) {
				return nil
			}
		}
		next = listed.next
	}
	return nil
}
