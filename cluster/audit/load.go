package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sort"

	"github.com/silt/silt/internal/bucket"
)

// maxSegmentBytes is far more than Silt puts in a segment.
const maxSegmentBytes = 1 << 30

var errTooLarge = errors.New("it is larger than 1 GiB, so it is no segment")

// LoadFile reads a file that may be a segment.
func LoadFile(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a file", path)
	case info.Size() > maxSegmentBytes:
		return nil, fmt.Errorf("%q: %w", path, errTooLarge)
	}
	return os.ReadFile(path)
}

// LoadObject reads an object that may be a segment. It finds the object's size by a binary search with GETs of one byte. The size
// in a damaged header could be wrong, and a listing of the key's folder can be long.
func LoadObject(ctx context.Context, b bucket.Bucket, key string) (_ []byte, failed error) {
	if _, err := b.GetRange(ctx, key, 0, 1); errors.Is(err, bucket.ErrNotFound) {
		return nil, fmt.Errorf("the bucket has no object %q", key)
	} else if err != nil && !errors.Is(err, bucket.ErrTruncated) {
		return nil, err
	}
	size := sort.Search(maxSegmentBytes+1, func(position int) bool {
		if failed != nil {
			return true
		}
		_, err := b.GetRange(ctx, key, int64(position), 1)
		if !errors.Is(err, bucket.ErrTruncated) {
			failed = err
		}
		return err != nil
	})
	switch {
	case failed != nil:
		return nil, failed
	case size > maxSegmentBytes:
		return nil, fmt.Errorf("%q: %w", key, errTooLarge)
	}
	return b.GetRange(ctx, key, 0, int64(size))
}
