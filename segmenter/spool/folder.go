package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/segment"
)

// A spool is one folder, silt-v1-SPOOL-CLUSTER, with a file for each segment. The file has the segment's name and bytes, and
// may continue past what was committed. The ids are in the folder's name and not in a file, because a name cannot be half
// written, and cannot be lost unless the copies are lost too.
const (
	version    = "1"
	tempPrefix = "temp-"
)

var folderName = regexp.MustCompile(`^silt-v(\d+)-([0-9a-f]{16})-(.+)$`)

func nameOf(id segment.SpoolID, cluster string) string {
	return fmt.Sprintf("silt-v%s-%s-%s", version, id, cluster)
}

// OpenFolder opens the cluster's spool in dir, or makes one. Anything else in dir is left alone.
func OpenFolder(fsys disk.FS, dir, cluster string, maxBytes int64) (_ *Folder, err error) {
	f := &Folder{disk: fsys, limit: maxBytes, copies: map[segment.ID]*file{}, probing: make(chan struct{}, 1)}
	if dir, err = filepath.Abs(dir); err == nil {
		err = makeFolders(fsys, dir)
	}
	if err == nil {
		f.lock, err = fsys.Lock(dir)
	}
	if err == nil {
		if err = f.open(dir, cluster); err != nil {
			_ = f.lock.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the spool in %s: %w", dir, err)
	}
	return f, nil
}

func makeFolders(fsys disk.FS, dir string) error {
	if _, err := fsys.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolders(fsys, filepath.Dir(dir)); err != nil {
		return err
	}
	return disk.MakeFolder(fsys, dir)
}

func (f *Folder) open(dir, cluster string) (err error) {
	if f.id, err = identify(f.disk, dir, cluster); err != nil {
		return err
	}
	f.id = cmp.Or(f.id, segment.SpoolID(1+rand.Int64N(math.MaxInt64)))
	f.dir = filepath.Join(dir, nameOf(f.id, cluster))
	// On a disk that takes no writes this fails. The spool opens anyway, so that its copies can still be read.
	f.unsynced = disk.MakeFolder(f.disk, f.dir)
	temps, err := f.findCopies()
	if err != nil {
		return cmp.Or(f.unsynced, err)
	}
	for _, path := range temps {
		_ = f.disk.Remove(path) // If this fails, the file only wastes space.
	}
	return nil
}

// findCopies notes the copies that are on the disk, and returns the paths of the temporary files beside them.
func (f *Folder) findCopies() (temps []string, _ error) {
	names, err := f.disk.List(f.dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		path := filepath.Join(f.dir, name)
		if id, ok := segment.ParseID(name); ok {
			info, err := f.disk.Stat(path)
			if err != nil {
				return nil, err
			}
			f.copies[id], f.bytes = &file{size: info.Size}, f.bytes+info.Size
		} else if strings.HasPrefix(name, tempPrefix) {
			temps = append(temps, path)
		}
	}
	return temps, nil
}

// identify returns the id of the cluster's spool in dir, or 0 if dir has no spool.
func identify(fsys disk.FS, dir, cluster string) (id segment.SpoolID, err error) {
	names, err := fsys.List(dir)
	for _, name := range names {
		switch parts := folderName.FindStringSubmatch(name); {
		case parts == nil:
		case parts[1] != version:
			return 0, fmt.Errorf("it has version %s, and this Silt reads %s", parts[1], version)
		case parts[3] != cluster:
			return 0, fmt.Errorf("it belongs to cluster %q and the database to cluster %q; check --spool and --postgres", parts[3], cluster)
		case id != 0:
			return 0, errors.New("it holds two spools; give each a folder and a gateway of its own")
		default:
			n, err := strconv.ParseInt(parts[2], 16, 64)
			id = segment.SpoolID(n)
			if err != nil || id == 0 {
				return 0, fmt.Errorf("%s is not a name that Silt gave", name)
			}
		}
	}
	return id, err
}

// ID returns the spool's id.
func (f *Folder) ID() segment.SpoolID { return f.id }

// Close releases the folder to another process.
func (f *Folder) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shut = true
	for _, c := range f.copies {
		c.endAppends()
	}
	return f.lock.Close()
}
