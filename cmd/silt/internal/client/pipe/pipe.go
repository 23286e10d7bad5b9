// Package pipe tells a writer whether what it wrote to a pipe has been read.
package pipe

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	checkInterval = 10 * time.Millisecond
	// exitTime is how long a reader such as head may take to exit, once it has read more than it wants.
	exitTime = 250 * time.Millisecond
)

// ErrUnread means that the wait ended while bytes were still in the pipe.
var ErrUnread = errors.New("the output has not all been read")

// A Writer writes to a file that may be a pipe. AwaitRead may be called during a Write.
type Writer struct {
	file    *os.File
	fd      int
	kind    fs.FileMode
	written atomic.Int64
}

// NewWriter returns a writer to file.
func NewWriter(file *os.File) (*Writer, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return &Writer{file: file, fd: int(file.Fd()), kind: info.Mode().Type()}, nil
}

func (w *Writer) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	w.written.Add(int64(n))
	return n, err
}

// AwaitRead returns nil once the pipe's reader has taken everything that was written before the call, and has not exited soon after.
// It returns syscall.EPIPE if the reader has gone. For a file or a terminal it returns nil at once.
func (w *Writer) AwaitRead(ctx context.Context) error {
	if w.kind != fs.ModeNamedPipe && w.kind != fs.ModeSocket { // Some shells, and Node.js, use sockets as pipes.
		return nil
	}
	for wanted := w.written.Load(); w.taken() < wanted && !w.readerGone(); time.Sleep(checkInterval) {
		if ctx.Err() != nil {
			return ErrUnread
		}
	}
	time.Sleep(exitTime)
	if w.readerGone() {
		return syscall.EPIPE
	}
	return nil
}

// taken returns how many bytes the reader has taken. It loads the count of bytes written before it asks how many are unread, so that
// a write between the two steps can only make the answer too low.
func (w *Writer) taken() int64 {
	written := w.written.Load()
	if w.kind != fs.ModeNamedPipe {
		return written
	}
	return written - int64(unread(w.fd))
}

func (w *Writer) readerGone() bool {
	fds := []unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLOUT}}
	for {
		if _, err := unix.Poll(fds, 0); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
}
