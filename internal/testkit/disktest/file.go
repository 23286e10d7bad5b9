package disktest

import (
	"bytes"
	"io"
	"time"
)

// file is an open file or folder.
type file struct {
	fs     *FS
	path   string
	node   *node
	losses int // The file system's count of power losses when this was opened.
}

func (f *file) Write(p []byte) (int, error) {
	if err := f.do("write", func() { f.node.data, f.node.modified = append(f.node.data, p...), time.Now() }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	err = f.do("read", func() { n, _ = bytes.NewReader(f.node.data).ReadAt(p, position) })
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.do("stat", func() { size = int64(len(f.node.data)) })
	return size, err
}

func (*file) BypassCache() {}

func (f *file) Sync() error { return f.do("sync", f.node.sync) }

func (f *file) Close() error { return f.do("close", func() {}) }

func (f *file) do(op string, operation func()) error {
	return f.fs.do(op, f.path, func() error {
		if f.losses != f.fs.losses {
			return ErrPowerLoss
		}
		operation()
		return nil
	})
}
