// Package disk is the seam between Silt and the file system, so that tests can cut the power.
//
// Nothing is durable until it is synced. A file's bytes need a Sync of the file. A new name, whether from Create, Rename,
// Link or Mkdir, needs a Sync of the folder that holds the name, and so does a Remove.
package disk

import (
	"io"
	"io/fs"
	"time"
)

// FS is a file system. Its errors match [io/fs.ErrNotExist] and the like, as those of package os do.
type FS interface {
	// Create makes a file to write to. It fails if the name is taken.
	Create(path string) (File, error)
	// Extend opens a file that exists, to write at its end.
	Extend(path string) (File, error)
	// Open opens a file to read it, or a folder to sync it.
	Open(path string) (File, error)
	// Mkdir makes a folder in one that exists.
	Mkdir(path string) error
	// List returns the names in a folder, sorted.
	List(path string) ([]string, error)
	// Stat describes what is at a path. It does not follow a symbolic link there.
	Stat(path string) (Info, error)
	// Rename moves a file, atomically replacing any file at the new path.
	Rename(oldPath, newPath string) error
	// Link gives a file a second name. It fails if that name is taken.
	Link(oldPath, newPath string) error
	// Remove deletes a file or an empty folder.
	Remove(path string) error
	// Lock takes an exclusive lock on a folder, which lasts until the result is closed or this process ends.
	Lock(path string) (io.Closer, error)
}

// Info describes a file, a folder or anything else that has a name.
type Info struct {
	Type     fs.FileMode // Only the type bits.
	Size     int64
	Modified time.Time
}

// File is an open file or folder. Writes append.
type File interface {
	io.Writer
	io.ReaderAt
	io.Closer
	Size() (int64, error)
	// BypassCache makes reads and writes skip the page cache, where that is possible. The first transfer that is not made of
	// aligned blocks turns the cache back on.
	BypassCache()
	// Sync makes a file's bytes, or a folder's names, durable.
	Sync() error
}
