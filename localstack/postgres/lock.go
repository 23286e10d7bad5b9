package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// leftoverTimeout is how long to wait for the processes of an earlier run to end. It is ample: an immediate shutdown kills whatever
// still runs after 5 seconds.
const leftoverTimeout = 30 * time.Second

var errInUse = errors.New("is in use by another running server")

// lockFolder creates the folder if it is missing, and opens and locks it.
// The lock lasts until every process that shares the open file has closed it or ended.
func lockFolder(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return folder, nil
	}
	_ = folder.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s %w", path, errInUse)
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// awaitFolder is like lockFolder, but if the folder is locked it waits for the processes that have the lock to end.
func awaitFolder(ctx context.Context, path string) (*os.File, error) {
	deadline := time.Now().Add(leftoverTimeout)
	for {
		folder, err := lockFolder(path)
		if !errors.Is(err, errInUse) || time.Now().After(deadline) {
			return folder, err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// unlockFolder unlocks a folder and closes it. Closing alone might not unlock it: a process that another goroutine has just forked
// shares the open file until it calls exec.
func unlockFolder(folder *os.File) {
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_UN)
	_ = folder.Close()
}
