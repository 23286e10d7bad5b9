package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
)

// WriteFile makes a new file and syncs its bytes, but not its name.
func WriteFile(fsys FS, path string, parts ...[]byte) error {
	file, err := fsys.Create(path)
	if err != nil {
		return err
	}
	if err = writeParts(file, parts); err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

// MakeFolder makes dir and syncs its parent. It syncs even if dir exists, because the process that made dir may have crashed
// before its own sync.
func MakeFolder(fsys FS, dir string) error {
	return ChangeFolder(fsys, filepath.Dir(dir), func() error {
		if err := fsys.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
}

// ChangeFolder runs change, which alters the names in dir, and then syncs dir. It opens dir before the change. If the disk
// goes away in between and loses the change, the sync then fails and does not report a false success.
func ChangeFolder(fsys FS, dir string, change func() error) error {
	folder, err := fsys.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := change(); err != nil {
		return err
	}
	return folder.Sync()
}
