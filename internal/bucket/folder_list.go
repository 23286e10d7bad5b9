package bucket

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// walk is what remains of a listing: some names in one folder, and then what remains of its parent.
// Each request works on a copy, so that a page can be asked for again.
type walk struct {
	folder string
	names  []string
	parent *walk
}

func (d *folderDriver) list(ctx context.Context, folder string) (page, error) {
	return d.listPage(ctx, func() (walk, error) {
		d.removeAbandoned()
		return d.enter(folder, nil)
	})
}

func (d *folderDriver) listPage(ctx context.Context, start func() (walk, error)) (page, error) {
	if err := d.requests.Acquire(ctx, 1); err != nil {
		return page{}, err
	}
	defer d.requests.Release(1)

	var listed page
	rest, err := start()
	for steps := 0; err == nil && (len(rest.names) > 0 || rest.parent != nil); steps++ {
		if steps == maxKeys {
			listed.next = func(ctx context.Context) (page, error) {
				return d.listPage(ctx, func() (walk, error) { return rest, nil })
			}
			break
		}
		if err = ctx.Err(); err == nil {
			rest, err = d.step(rest, &listed)
		}
	}
	// A file that vanishes during the listing is skipped, but it is an error if the whole bucket has vanished.
	return listed, d.unlessRootIsGone(err)
}

// step visits the walk's next name. It skips symbolic links, which could loop or lead out of the bucket.
func (d *folderDriver) step(w walk, listed *page) (walk, error) {
	if len(w.names) == 0 {
		return *w.parent, nil
	}
	key := w.folder + w.names[0]
	w.names = w.names[1:]
	switch info, err := d.disk.Stat(filepath.Join(d.root, key)); {
	case err != nil:
		return w, unlessAbsent(err)
	case info.Type.IsDir():
		return d.enter(key+"/", new(w))
	case info.Type.IsRegular():
		listed.objects = append(listed.objects, Object{Key: key, Size: info.Size, Modified: info.Modified})
	}
	return w, nil
}

func (d *folderDriver) enter(folder string, parent *walk) (walk, error) {
	names, err := d.disk.List(filepath.Join(d.root, folder))
	return walk{folder: folder, names: names, parent: parent}, unlessAbsent(err)
}

// unlessAbsent returns err unless it says that there is nothing at the path.
func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
