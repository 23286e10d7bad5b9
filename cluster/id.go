package cluster

import (
	"context"

	"github.com/silt/silt/internal/bucket"
)

// ReadID returns the id of the cluster that a bucket belongs to, or "" if it belongs to none.
func ReadID(ctx context.Context, b bucket.Bucket) (string, error) {
	found, err := readMarker(ctx, b)
	if found == nil {
		return "", err
	}
	return found.ClusterID, nil
}

// FormatID writes a cluster id as Kafka does.
func FormatID(id [16]byte) string { return formatID(id) }
