package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/silt/silt/internal/disk"
)

// An Appender is a bucket whose objects can grow. The result of Open is one, but it fails unless [Location.CanAppend].
type Appender interface {
	// Append durably adds body to an object that has exactly position bytes. At position 0 it makes the object, which must not exist.
	// Every process can read the new bytes once it has returned. It tries only once. After an error the object may still get any
	// part of body, now or later, so nothing more may be appended to it.
	Append(ctx context.Context, key string, position int64, body []byte) error
}

// CanAppend reports whether the bucket's objects can grow, as those in a folder can.
func (l Location) CanAppend() bool { return l.scheme == schemeFile }

func (c *client) Append(ctx context.Context, key string, position int64, body []byte) (err error) {
	switch folder, ok := c.driver.(*folderDriver); {
	case !ok:
		err = errors.ErrUnsupported
	case !validKey(key):
		err = errBadKey
	default:
		_, err = c.appends.attempt(ctx, int64(len(body)), time.Now().Add(callTimeout), func(ctx context.Context) ([]byte, error) {
			return body, folder.append(ctx, key, position, body)
		})
	}
	if err != nil {
		return fmt.Errorf("append at %d to %s: %w", position, key, err)
	}
	return nil
}

func (d *folderDriver) append(ctx context.Context, key string, position int64, body []byte) (err error) {
	if err := d.requests.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.requests.Release(1)

	path := filepath.Join(d.root, key)
	if position > 0 {
		err = d.extend(path, position, body)
	} else if err = d.ensureFolder(filepath.Dir(path)); err == nil {
		err = disk.ChangeFolder(d.disk, filepath.Dir(path), func() error { return disk.WriteFile(d.disk, path, body) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		d.durable.Clear() // Someone may have removed a folder, which the next request makes again.
		return d.unlessRootIsGone(err)
	}
	return err
}

// extend opens the file by its name each time. A file that was kept open would go on taking bytes after it had been deleted.
func (d *folderDriver) extend(path string, position int64, body []byte) error {
	file, err := d.disk.Extend(path)
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil && size != position {
		err = fmt.Errorf("the object has %d bytes", size)
	}
	if err == nil {
		_, err = file.Write(body)
	}
	if err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}
