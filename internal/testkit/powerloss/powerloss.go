// Package powerloss lets a real process lose what it had not synced. The chaos build of silt keeps a ledger of its
// syncs, and once the process is killed, Apply takes everything else off the disk.
package powerloss

import (
	"bufio"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/silt/silt/internal/disk"
)

// Variable is the environment variable that holds the ledger's path.
const Variable = "CHAOS_SYNC_LEDGER"

type event struct {
	Created, Renamed, Synced string `json:",omitempty"`
	To                       string `json:",omitempty"`
	Size                     int64  `json:",omitempty"`
}

type recorder struct {
	disk.FS
	ledger *os.File
}

// Record returns the real disk, and starts a new ledger of what is done to it.
func Record(ledger string) disk.FS {
	file, err := os.OpenFile(ledger, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	return recorder{disk.OS{}, file}
}

func (r recorder) note(e event) error { return json.NewEncoder(r.ledger).Encode(e) }

func (r recorder) Create(path string) (disk.File, error) {
	if err := r.note(event{Created: path}); err != nil {
		return nil, err
	}
	f, err := r.FS.Create(path)
	return recordedFile{f, r, path}, err
}

func (r recorder) Extend(path string) (disk.File, error) {
	f, err := r.FS.Extend(path)
	return recordedFile{f, r, path}, err
}

func (r recorder) Open(path string) (disk.File, error) {
	f, err := r.FS.Open(path)
	return recordedFile{f, r, path}, err
}

func (r recorder) Rename(from, to string) error {
	if err := r.FS.Rename(from, to); err != nil {
		return err
	}
	return r.note(event{Renamed: from, To: to})
}

type recordedFile struct {
	disk.File
	recorder recorder
	path     string
}

func (f recordedFile) Sync() error {
	size, err := f.Size()
	if err == nil {
		err = f.File.Sync()
	}
	if err != nil {
		return err
	}
	return f.recorder.note(event{Synced: f.path, Size: size})
}

// Apply cuts each file that the process made back to its last sync, and removes the file if its
// folder was not synced after it was made. Renames are not undone.
func Apply(ledger string) error {
	file, err := os.Open(ledger)
	if err != nil {
		return err
	}
	defer file.Close()
	sizes, unnamed := map[string]int64{}, map[string]bool{}
	for lines := bufio.NewScanner(file); lines.Scan(); {
		var e event
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			return err
		}
		switch _, isFile := sizes[e.Synced]; {
		case e.Created != "":
			sizes[e.Created], unnamed[e.Created] = 0, true
		case e.Renamed != "":
			sizes[e.To] = sizes[e.Renamed]
			delete(unnamed, e.To)
		case isFile:
			sizes[e.Synced] = e.Size
		default:
			maps.DeleteFunc(unnamed, func(path string, _ bool) bool { return filepath.Dir(path) == e.Synced })
		}
	}
	for path, size := range sizes {
		if err = os.Truncate(path, size); err == nil && unnamed[path] {
			err = os.Remove(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
