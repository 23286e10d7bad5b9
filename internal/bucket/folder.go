package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/progress"
)

const (
	// tempFolder holds objects while they are written, under names that sort by time.
	tempFolder     = ".tmp"
	tempTimeLayout = "20060102T150405Z"
	// A temporary file this old was left by a crash. A younger one may still be in use by another process.
	abandonedAfter = time.Hour

	// A request to a hung disk outlives its timeout, and keeps a thread and its bytes. So only this many run at once. The
	// others wait on a semaphore, where they can still be cancelled.
	maxDiskRequests = 64
)

// folderDriver serves file://. Any number of processes may share the folder.
type folderDriver struct {
	disk     disk.FS
	root     string
	requests *semaphore.Weighted
	durable  sync.Map // The folders whose names this process has synced.
}

func openFolder(fsys disk.FS, root string) (*folderDriver, error) {
	d := &folderDriver{disk: fsys, root: root, requests: semaphore.NewWeighted(maxDiskRequests)}
	_, absent := fsys.List(root)
	if errors.Is(absent, syscall.ENOTDIR) {
		return nil, configError{absent}
	}
	if absent != nil && !errors.Is(absent, fs.ErrNotExist) {
		return nil, absent
	}
	// A root that exists is synced too, in case the process that made it crashed before its own sync. A failure of that sync
	// is ignored, because the root's parent may be unreadable or read-only.
	if err := disk.MakeFolder(d.disk, root); err != nil && absent != nil {
		return nil, fmt.Errorf("%w and cannot be created: %w", errNoBucket, err)
	}
	d.removeAbandoned()
	return d, nil
}

// removeAbandoned removes the temporary files that crashes left. It ignores errors, since it only reclaims space.
func (d *folderDriver) removeAbandoned() {
	cutoff := time.Now().Add(-abandonedAfter).UTC().Format(tempTimeLayout)
	names, _ := d.disk.List(filepath.Join(d.root, tempFolder))
	for _, name := range names {
		if name < cutoff {
			_ = d.disk.Remove(filepath.Join(d.root, tempFolder, name))
		}
	}
}

func (d *folderDriver) put(ctx context.Context, key string, body parts, when condition) error {
	if err := d.requests.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.requests.Release(1)
	// Count reaching the disk as progress, so that if this attempt times out, the next gets a longer timeout.
	progress.Report(ctx)

	temp := filepath.Join(d.root, tempFolder, time.Now().UTC().Format(tempTimeLayout)+"-"+rand.Text())
	err := d.publish(ctx, temp, filepath.Join(d.root, key), body, when)
	if err == nil && when == always {
		return nil
	}
	_ = d.disk.Remove(temp) // If this fails, removeAbandoned finds the file.
	if errors.Is(err, fs.ErrNotExist) {
		d.durable.Clear() // Someone removed a folder, which the next attempt makes again.
		return d.unlessRootIsGone(err)
	}
	return err
}

// publish syncs the bytes before it gives them their name, so a crash leaves the object whole or absent.
func (d *folderDriver) publish(ctx context.Context, temp, path string, body parts, when condition) error {
	for _, dir := range []string{filepath.Dir(temp), filepath.Dir(path)} {
		if err := d.ensureFolder(dir); err != nil {
			return err
		}
	}
	if err := disk.WriteFile(d.disk, temp, body...); err != nil {
		return err
	}
	// An attempt that was given up must not replace what a later Put stored.
	if err := ctx.Err(); err != nil {
		return err
	}
	if when == ifAbsent {
		return d.link(temp, path)
	}
	return disk.ChangeFolder(d.disk, filepath.Dir(path), func() error { return d.disk.Rename(temp, path) })
}

// link gives a file a name that is free. It syncs the folder even if the name is taken, because an earlier attempt may have
// made the link and failed before its own sync.
func (d *folderDriver) link(temp, path string) error {
	var taken error
	err := disk.ChangeFolder(d.disk, filepath.Dir(path), func() error {
		switch err := d.disk.Link(temp, path); {
		case errors.Is(err, fs.ErrExist):
			taken = ErrExists
			return nil
		case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.EPERM): // A file system without hard links.
			return errUnsupported
		default:
			return err
		}
	})
	return cmp.Or(err, taken)
}

// ensureFolder makes dir and its parents, and syncs them. It never makes the root, because that would hide the loss of the bucket.
func (d *folderDriver) ensureFolder(dir string) error {
	if _, known := d.durable.Load(dir); known || dir == d.root {
		return nil
	}
	if err := d.ensureFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := disk.MakeFolder(d.disk, dir); err != nil {
		return err
	}
	d.durable.Store(dir, true)
	return nil
}

func (d *folderDriver) read(ctx context.Context, key string, wanted *download) ([]byte, error) {
	if err := d.requests.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.requests.Release(1)
	progress.Report(ctx)

	file, err := d.disk.Open(filepath.Join(d.root, key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.unlessRootIsGone(ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	return disk.ReadRange(file, wanted.position, max(0, min(wanted.length, size-wanted.position)))
}

// unlessRootIsGone returns err, which may be nil, if the bucket itself is still there.
func (d *folderDriver) unlessRootIsGone(err error) error {
	_, rootErr := d.disk.List(d.root)
	if errors.Is(rootErr, fs.ErrNotExist) {
		return errNoBucket
	}
	return cmp.Or(rootErr, err)
}
