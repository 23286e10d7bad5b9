// Package disktest is an in-memory [disk.FS] whose power can be cut.
package disktest

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/silt/silt/internal/disk"
)

// ErrPowerLoss is the error of every file and folder that was opened before a power loss.
var ErrPowerLoss = errors.New("the power was lost")

// FS keeps only what was synced through a power loss. It is safe for concurrent use.
type FS struct {
	mu        sync.Mutex
	root      *node
	losses    int
	untilLoss int // Operations until a scheduled power loss; 0 when there is none.
}

// New returns a file system that holds only the folder "/".
func New() *FS { return &FS{root: newFolder()} }

// PowerLoss discards unsynced bytes and unsynced folder entries, and breaks every open file and
// folder. The file system works again at once.
func (f *FS) PowerLoss() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.losePower()
}

// PowerLossAt schedules a power loss in place of the nth operation from now, which fails.
func (f *FS) PowerLossAt(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.untilLoss = n
}

// Create implements [disk.FS].
func (f *FS) Create(path string) (disk.File, error) {
	return f.open("create", path, func() (*node, error) {
		created := &node{modified: time.Now()}
		return created, f.add(path, created)
	})
}

// Extend implements [disk.FS].
func (f *FS) Extend(path string) (disk.File, error) { return f.Open(path) }

// Open implements [disk.FS].
func (f *FS) Open(path string) (disk.File, error) {
	return f.open("open", path, func() (*node, error) { return f.find(path) })
}

// Lock implements [disk.FS]. No other process can reach the folder.
func (f *FS) Lock(path string) (io.Closer, error) { return f.Open(path) }

// Mkdir implements [disk.FS].
func (f *FS) Mkdir(path string) error {
	return f.do("mkdir", path, func() error { return f.add(path, newFolder()) })
}

// List implements [disk.FS].
func (f *FS) List(path string) (names []string, err error) {
	err = f.do("list", path, func() error {
		folder, err := f.findFolder(path)
		if err != nil {
			return err
		}
		names = slices.Sorted(maps.Keys(folder.entries))
		return nil
	})
	return names, err
}

// Stat implements [disk.FS].
func (f *FS) Stat(path string) (info disk.Info, err error) {
	err = f.do("stat", path, func() error {
		found, err := f.find(path)
		if err != nil {
			return err
		}
		info = disk.Info{Size: int64(len(found.data)), Modified: found.modified}
		if found.entries != nil {
			info.Type = fs.ModeDir
		}
		return nil
	})
	return info, err
}

// Rename implements [disk.FS].
func (f *FS) Rename(oldPath, newPath string) error {
	return f.do("rename", oldPath, func() error {
		target, err := f.findFolder(filepath.Dir(newPath))
		if err != nil {
			return err
		}
		moved, err := f.unlink(oldPath)
		if err != nil {
			return err
		}
		target.entries[filepath.Base(newPath)] = moved
		return nil
	})
}

// Link implements [disk.FS].
func (f *FS) Link(oldPath, newPath string) error {
	return f.do("link", oldPath, func() error {
		target, err := f.findFolder(filepath.Dir(newPath))
		if err != nil {
			return err
		}
		linked, err := f.find(oldPath)
		if err != nil {
			return err
		}
		if target.entries[filepath.Base(newPath)] != nil {
			return fs.ErrExist
		}
		target.entries[filepath.Base(newPath)] = linked
		return nil
	})
}

// Remove implements [disk.FS].
func (f *FS) Remove(path string) error {
	return f.do("remove", path, func() error {
		_, err := f.unlink(path)
		return err
	})
}

// do runs one operation, atomically.
func (f *FS) do(op, path string, operation func() error) error {
	runtime.Gosched() // Memory never blocks, so callers would otherwise seldom interleave.
	f.mu.Lock()
	defer f.mu.Unlock()

	if f.untilLoss > 0 {
		if f.untilLoss--; f.untilLoss == 0 {
			f.losePower()
			return &fs.PathError{Op: op, Path: path, Err: ErrPowerLoss}
		}
	}
	if err := operation(); err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

func (f *FS) open(op, path string, locate func() (*node, error)) (disk.File, error) {
	opened := &file{fs: f, path: path}
	err := f.do(op, path, func() (err error) {
		opened.losses = f.losses
		opened.node, err = locate()
		return err
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (f *FS) losePower() {
	f.losses++
	f.root.discardUnsynced()
}

func (f *FS) find(path string) (*node, error) {
	found := f.root
	for _, name := range strings.FieldsFunc(filepath.Clean(path), func(r rune) bool { return r == filepath.Separator }) {
		if found = found.entries[name]; found == nil {
			return nil, fs.ErrNotExist
		}
	}
	return found, nil
}

func (f *FS) findFolder(path string) (*node, error) {
	found, err := f.find(path)
	if err == nil && found.entries == nil {
		return nil, syscall.ENOTDIR
	}
	return found, err
}

func (f *FS) add(path string, added *node) error {
	if _, err := f.find(path); err == nil {
		return fs.ErrExist
	}
	folder, err := f.findFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	folder.entries[filepath.Base(path)] = added
	return nil
}

func (f *FS) unlink(path string) (*node, error) {
	folder, err := f.findFolder(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	removed := folder.entries[name]
	switch {
	case removed == nil:
		return nil, fs.ErrNotExist
	case len(removed.entries) > 0:
		return nil, syscall.ENOTEMPTY
	}
	delete(folder.entries, name)
	return removed, nil
}
