package bucket

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/silt/silt/internal/disk"
)

// remove deletes the keys' files. It leaves empty folders behind, since a Put may be about to use them.
func (d *folderDriver) remove(ctx context.Context, keys []string) (verdicts, error) {
	if err := d.requests.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.requests.Release(1)

	// As in disk.ChangeFolder, each folder is opened before it changes. All syncs come at the end, because the first one
	// then does most of the work of the others.
	folders, keysIn := map[string]disk.File{}, map[string][]string{}
	defer func() {
		for _, folder := range folders {
			_ = folder.Close()
		}
	}()
	answers := verdicts{}
	for _, key := range keys {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		path := filepath.Join(d.root, key)
		dir := filepath.Dir(path)
		if folders[dir] == nil {
			folder, err := d.disk.Open(dir)
			if err != nil {
				answers[key] = unlessAbsent(err)
				continue
			}
			folders[dir] = folder
		}
		answers[key] = unlessAbsent(d.removeFile(path))
		keysIn[dir] = append(keysIn[dir], key)
	}
	for dir, folder := range folders {
		err := folder.Sync()
		for _, key := range keysIn[dir] {
			answers[key] = cmp.Or(answers[key], err)
		}
	}
	return answers, d.unlessRootIsGone(nil)
}

// removeFile removes the file at path. A folder there counts as an object that does not exist, as in S3.
func (d *folderDriver) removeFile(path string) error {
	if info, err := d.disk.Stat(path); err != nil || info.Type.IsDir() {
		return err
	}
	return d.disk.Remove(path)
}
