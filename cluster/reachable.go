package cluster

import (
	"context"

	"github.com/silt/silt/internal/bucket"
)

// Reachable reports whether the bucket serves cluster.json, the one object that it always has. After a failed read, that tells the
// caller whether the object was at fault or the whole bucket is down.
func Reachable(ctx context.Context, b bucket.Bucket) bool {
	_, err := b.GetRange(ctx, markerKey, 0, 1)
	return err == nil
}
