package tables

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata/catalog"
)

const dataFolder, metadataFolder = "data/", "metadata/"

// A folder is the part of the bucket that has one table's files. Each is written once, under a name that is never used again.
type folder struct {
	table    catalog.Table
	bucket   bucket.Bucket
	location bucket.Location
}

// newKey returns a key for a new file. The name begins with the number of the version that is to add the file to the table.
// Only that version can, so once the table has passed it, a file that the table does not name is garbage.
func (f folder) newKey(subfolder string, version int64, suffix string) string {
	return fmt.Sprintf("%s%s%08d-%s%s", f.table.Folder, subfolder, version, uuid.New(), suffix)
}

// versionOf returns the number in a key that newKey made, or in its URL. It reports false for any other name.
func versionOf(key string) (int64, bool) {
	number, rest, _ := strings.Cut(path.Base(key), "-")
	id, _, _ := strings.Cut(rest, ".")
	version, err := strconv.ParseInt(number, 10, 64)
	return version, err == nil && uuid.Validate(id) == nil
}

func (f folder) url(key string) string { return f.location.ObjectURL(key) }

func (f folder) key(url string) (string, error) {
	key, ok := f.table.Key(url)
	if !ok {
		return "", fmt.Errorf("the table names %q, which is outside its folder", url)
	}
	return key, nil
}

// put stores a file of a version's metadata, and returns its URL.
func (f folder) put(ctx context.Context, version int64, suffix string, body []byte) (string, error) {
	key := f.newKey(metadataFolder, version, suffix)
	return f.url(key), f.bucket.Put(ctx, key, body)
}

// get reads a whole file. A size of 0 means that it is not known, and the file must then be small.
func (f folder) get(ctx context.Context, url string, size int64) ([]byte, error) {
	key, err := f.key(url)
	if err != nil {
		return nil, err
	}
	if size == 0 {
		return f.bucket.Get(ctx, key)
	}
	return f.bucket.GetRange(ctx, key, 0, size)
}
