package spool

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/segment"
)

const (
	// A spool with maxCopies copies is full, whatever their size. In an outage of the bucket, a trickle of writes takes nine
	// hours to make that many.
	maxCopies = 16384
	// A spool that was full takes writes again once it has this much room, or a quarter of its size if that is less.
	roomToResume = 16 << 20
	// Large appends bypass the page cache, since most copies are dropped unread. For this long after a read they fill it,
	// because a gateway that serves its zone's consumers from its spool would otherwise read every byte back from the disk.
	cacheAfterRead = time.Second
)

var (
	errFull = errors.New("the spool is full")
	errShut = errors.New("the spool's gateway is leaving")
	errBusy = errors.New("the copy is being written")
)

// A Folder is this gateway's spool.
type Folder struct {
	disk     disk.FS
	dir      string
	id       segment.SpoolID
	limit    int64
	lock     io.Closer
	probing  chan struct{} // Admits one probe at a time, so that probes do not pile up on a disk that hangs.
	unsynced error         // Set if the folder's own name could not be synced. A power loss could then remove it, so it takes no copies.
	lastRead atomic.Int64  // In nanoseconds since 1970.

	mu     sync.Mutex
	copies map[segment.ID]*file
	bytes  int64
	shut   bool
}

// A file is the copy of one segment.
type file struct {
	size int64     // Includes a write from the moment that it begins, even if it then fails.
	busy bool      // The goroutine that set busy may use out without the Folder's lock.
	out  disk.File // Nil once nothing more may be appended.
}

func (c *file) endAppends() {
	if c.out != nil && !c.busy {
		_ = c.out.Close() // An error loses nothing, because every acknowledged byte is already synced.
		c.out = nil
	}
}

func (f *Folder) path(id segment.ID) string { return filepath.Join(f.dir, id.String()) }

// reserve marks a copy as busy, and counts it at the size that it is about to have. It first calls allowed with the copy, or
// with nil if there is none yet.
func (f *Folder) reserve(id segment.ID, size int64, allowed func(*file) error) (*file, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.copies[id]
	if err := allowed(c); err != nil {
		return nil, err
	}
	switch {
	case f.unsynced != nil:
		return nil, f.unsynced
	case f.shut:
		return nil, errShut
	case c == nil && (len(f.copies) >= maxCopies || f.bytes+size > f.limit), c != nil && size > c.size && f.bytes+size-c.size > f.limit:
		return nil, errFull
	case c == nil:
		c = &file{}
		f.copies[id] = c
	case c.busy:
		return nil, errBusy
	}
	f.bytes, c.size, c.busy = f.bytes+size-c.size, size, true
	return c, nil
}

func (f *Folder) release(c *file, appendable bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c.busy = false
	if !appendable || f.shut {
		c.endAppends()
	}
}

// Append implements peer.Spool. After a failed append or a restart the copy takes no more appends, because it is not certain
// where its durable bytes end.
func (f *Folder) Append(_ context.Context, r segment.Range, body io.Reader) error {
	c, err := f.reserve(r.Segment, r.End(), func(c *file) error {
		if c == nil && r.Position == 0 || c != nil && !c.busy && c.out != nil && c.size == r.Position {
			return nil
		}
		return fmt.Errorf("the copy of %s cannot go on at position %d", r.Segment, r.Position)
	})
	if err != nil {
		return err
	}
	if r.Position > 0 {
		err = f.write(c.out, r, body)
	} else {
		err = disk.ChangeFolder(f.disk, f.dir, func() (err error) {
			if c.out, err = f.disk.Create(f.path(r.Segment)); err != nil {
				return err
			}
			return f.write(c.out, r, body)
		})
	}
	f.release(c, err == nil)
	return err
}

func (f *Folder) write(out disk.File, r segment.Range, body io.Reader) error {
	unread := time.Since(time.Unix(0, f.lastRead.Load())) > cacheAfterRead
	if err := disk.WriteFrom(out, r.Position, r.Length, body, unread); err != nil {
		return err
	}
	return out.Sync()
}

// Read implements peer.Spool.
func (f *Folder) Read(_ context.Context, r segment.Range) ([]byte, error) {
	f.lastRead.Store(time.Now().UnixNano())
	in, err := f.disk.Open(f.path(r.Segment))
	if err != nil {
		return nil, err
	}
	defer in.Close()
	data := make([]byte, r.Length)
	n, err := in.ReadAt(data, r.Position)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// Probe implements peer.Spool.
func (f *Folder) Probe(ctx context.Context) error {
	if bytes, copies := f.usage(); bytes+min(roomToResume, f.limit/4) > f.limit || copies >= maxCopies {
		return errFull
	}
	if f.unsynced != nil {
		return f.unsynced
	}
	select {
	case f.probing <- struct{}{}:
		defer func() { <-f.probing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	temp := f.tempPath()
	return errors.Join(disk.WriteFile(f.disk, temp, make([]byte, 4096)), f.disk.Remove(temp))
}

func (f *Folder) tempPath() string { return filepath.Join(f.dir, tempPrefix+rand.Text()) }

// replace makes data the copy of a sealed segment. A crash leaves either the old copy or the new one.
func (f *Folder) replace(id segment.ID, data []byte) error {
	c, err := f.reserve(id, int64(len(data)), func(*file) error { return nil })
	if err != nil {
		return err
	}
	defer f.release(c, false)
	temp := f.tempPath()
	if err = disk.WriteFile(f.disk, temp, data); err == nil {
		err = disk.ChangeFolder(f.disk, f.dir, func() error { return f.disk.Rename(temp, f.path(id)) })
	}
	if err != nil {
		_ = f.disk.Remove(temp) // If this fails too, the next start removes it.
	}
	return err
}

// confirm syncs a copy. A copy that can be read may still not be durable, if the process that wrote it crashed before its sync.
func (f *Folder) confirm(id segment.ID) error {
	return disk.ChangeFolder(f.disk, f.dir, func() error {
		in, err := f.disk.Open(f.path(id))
		if err != nil {
			return err
		}
		return errors.Join(in.Sync(), in.Close())
	})
}

// Live implements salvage.Copies.
func (*Folder) Live() bool { return true }

// List implements salvage.Copies.
func (f *Folder) List(context.Context) (map[segment.ID]int64, error) { return f.sizes(), nil }

// sizes returns the size of each copy.
func (f *Folder) sizes() map[segment.ID]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	sizes := make(map[segment.ID]int64, len(f.copies))
	for id, c := range f.copies {
		sizes[id] = c.size
	}
	return sizes
}

func (f *Folder) has(r segment.Range) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.copies[r.Segment]
	return c != nil && c.size >= r.End()
}

func (f *Folder) usage() (bytes int64, copies int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bytes, len(f.copies)
}

func (f *Folder) endAppends(id segment.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.copies[id]; c != nil {
		c.endAppends()
	}
}

// drop removes a copy, unless it is busy. The removal is not synced: if a power loss brings the copy back, it is dropped again.
func (f *Folder) drop(id segment.ID) error {
	f.mu.Lock()
	c := f.copies[id]
	if c == nil || c.busy {
		f.mu.Unlock()
		return nil
	}
	c.endAppends()
	c.busy = true
	f.mu.Unlock()

	err := f.disk.Remove(f.path(id))
	f.mu.Lock()
	defer f.mu.Unlock()
	c.busy = false
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.bytes -= c.size
	delete(f.copies, id)
	return nil
}

// shutIfOnly makes the spool refuse all further writes if every copy in it is unneeded. It reports whether the spool is shut.
func (f *Folder) shutIfOnly(unneeded map[segment.ID]bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shut = f.shut || !slices.ContainsFunc(slices.Collect(maps.Keys(f.copies)), func(id segment.ID) bool { return !unneeded[id] })
	return f.shut
}
