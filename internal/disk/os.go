package disk

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Files hold users' records, so only their owner and its group may read them.
const (
	fileMode   = 0o640
	folderMode = 0o750
)

// OS is the operating system's file system.
type OS struct{}

// Create implements [FS].
func (OS) Create(path string) (File, error) {
	return openFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
}

// Extend implements [FS].
func (OS) Extend(path string) (File, error) { return openFile(path, os.O_WRONLY|os.O_APPEND) }

// Open implements [FS].
func (OS) Open(path string) (File, error) { return openFile(path, os.O_RDONLY) }

// Mkdir implements [FS].
func (OS) Mkdir(path string) error { return os.Mkdir(path, folderMode) }

// List implements [FS].
func (OS) List(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

// Stat implements [FS].
func (OS) Stat(path string) (Info, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Info{}, err
	}
	return Info{Type: info.Mode().Type(), Size: info.Size(), Modified: info.ModTime()}, nil
}

// Rename implements [FS].
func (OS) Rename(oldPath, newPath string) error { return os.Rename(oldPath, newPath) }

// Link implements [FS].
func (OS) Link(oldPath, newPath string) error { return os.Link(oldPath, newPath) }

// Remove implements [FS].
func (OS) Remove(path string) error { return os.Remove(path) }

type osFile struct {
	*os.File
	appendFlag int // O_APPEND, if the file was opened with it.
}

func openFile(path string, flags int) (File, error) {
	file, err := os.OpenFile(path, flags, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{file, flags & os.O_APPEND}, nil
}

// BypassCache implements [File]. Some file systems, such as tmpfs, refuse the flag, and the file then works as before.
func (f osFile) BypassCache() { f.setFlags(directFlag) }

// setFlags replaces all the flags that can be changed. O_APPEND is one of them, and without it a write would overwrite the file's start.
func (f osFile) setFlags(flags int) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags|f.appendFlag) }

func (f osFile) Write(p []byte) (int, error) {
	return f.transfer(func(done int) (int, error) { return f.File.Write(p[done:]) })
}

func (f osFile) ReadAt(p []byte, position int64) (int, error) {
	return f.transfer(func(done int) (int, error) { return f.File.ReadAt(p[done:], position+int64(done)) })
}

// transfer runs a read or a write. If the kernel refuses it as unaligned, transfer turns the page cache back on and does the rest.
func (f osFile) transfer(rest func(done int) (int, error)) (int, error) {
	done, err := rest(0)
	if !errors.Is(err, syscall.EINVAL) {
		return done, err
	}
	f.setFlags(0)
	n, err := rest(done)
	return done + n, err
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Lock implements [FS].
func (OS) Lock(path string) (io.Closer, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("another running process has locked it")
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}
