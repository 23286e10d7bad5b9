package spool

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/segment"
)

// A Stopped spool is one whose gateway is not running. It can only be listed and read.
type Stopped struct{ folder *Folder }

// ReadFolder opens the cluster's spool in dir for reading. It writes nothing there, and so takes no lock.
// dir is what the gateway was given as --spool.
func ReadFolder(fsys disk.FS, dir, cluster string) (Stopped, error) {
	f := &Folder{disk: fsys, copies: map[segment.ID]*file{}}
	var err error
	if f.id, err = identify(fsys, dir, cluster); err == nil && f.id == 0 {
		err = errors.New("it holds no spool; name the folder that the gateway was given as --spool")
	}
	if err == nil {
		f.dir = filepath.Join(dir, nameOf(f.id, cluster))
		_, err = f.findCopies()
	}
	if err != nil {
		return Stopped{}, fmt.Errorf("read the spool in %s: %w", dir, err)
	}
	return Stopped{f}, nil
}

// ID returns the spool's id.
func (s Stopped) ID() segment.SpoolID { return s.folder.id }

// Live implements salvage.Copies.
func (Stopped) Live() bool { return false }

// List implements salvage.Copies.
func (s Stopped) List(ctx context.Context) (map[segment.ID]int64, error) { return s.folder.List(ctx) }

// Read implements salvage.Copies.
func (s Stopped) Read(ctx context.Context, r segment.Range) ([]byte, error) {
	return s.folder.Read(ctx, r)
}
