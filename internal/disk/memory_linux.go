package disk

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// InMemory reports whether a path is on tmpfs or ramfs, where a sync makes nothing durable.
// A path that does not exist is judged by the folder that it would be made in.
func InMemory(path string) bool {
	var info unix.Statfs_t
	err := unix.Statfs(path, &info)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		return InMemory(parent)
	}
	kind := uint32(info.Type)
	return err == nil && (kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC)
}
