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

// MakeFolder syncs the parent even if dir exists, because whoever made it may not have got that far.
func MakeFolder(fsys FS, dir string) error {
	return ChangeFolder(fsys, filepath.Dir(dir), func() error {
		if err := fsys.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
}

// ChangeFolder makes a change to the names in dir durable. The folder is opened first so that the
// sync fails if the disk went away, and took the change with it, in between.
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
