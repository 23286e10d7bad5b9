package cluster

import (
	"context"

	"github.com/silt/silt/internal/bucket"
)

// Reachable reports whether the bucket serves the one object that it always has. That tells a bad object from an outage.
func Reachable(ctx context.Context, b bucket.Bucket) bool {
	_, err := b.GetRange(ctx, markerKey, 0, 1)
	return err == nil
}
