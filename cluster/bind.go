package cluster

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/binding"
)

const (
	markerKey     = "cluster.json"
	markerVersion = 1

	// bindingTerm is how long one process has the sole right to write the marker. It outlasts a PUT and all its retries.
	bindingTerm  = 15 * time.Second
	bindingRetry = 100 * time.Millisecond
)

// A marker is the content of cluster.json, which says which database the bucket belongs to.
type marker struct {
	Version   int    `json:"version"`
	ClusterID string `json:"cluster_id"`
	Counter   int64  `json:"counter"` // Shows a database to be out of date even if the bucket has no archive yet.
}

var errOlder = heal.Refusal("the database is older than the bucket, as a backup or a copy would be; " +
	"check --postgres, or bring the database up to date with `silt restore`; " +
	"if the cluster had not begun to archive, load the backup again and finish restoring it with the previous release")

// Bind makes sure that the database and the bucket belong together, and returns the cluster's id. If both are new, it binds them.
// With the wrong bucket, offsets would point at nothing. With the wrong database, every object would look like garbage.
func Bind(ctx context.Context, store *binding.Store, b bucket.Bucket) (string, error) {
	var stray string // The key of a segment that was seen without a marker.
	for wasBound := false; ; {
		// Read the bucket before the database. A deletion raises the database's counter first, so in this order the bucket's
		// counter can be the higher one only if the database was restored.
		found, err := readMarker(ctx, b)
		if err != nil {
			return "", err
		}
		state, err := store.Read(ctx)
		if err != nil {
			return "", err
		}
		id := FormatID(state.ClusterID)
		switch {
		case found != nil && found.ClusterID != id:
			return "", errStranger(found.ClusterID, id)
		case found != nil && found.Counter > state.Counter:
			return "", errOlder
		case found != nil:
			if err := store.Confirm(ctx, state.ClusterID); !errors.Is(err, metadata.ErrConflict) {
				return id, err
			}
		case wasBound:
			return "", fmt.Errorf("the database belongs to cluster %q, whose %s is not in this bucket; "+
				"check --bucket and --postgres", id, markerKey)
		case state.Bound:
			wasBound = true // Read the marker again: another process may have bound the pair between the two reads.
		case stray != "":
			return "", fmt.Errorf("the database is new, but the bucket holds segments such as %s, which would be deleted as garbage; "+
				"check --bucket and --postgres, or put the bucket's %s back, or give a new cluster an empty prefix", stray, markerKey)
		default:
			// A stray segment is an error only if the marker is still missing on the next round. Another process may have just
			// bound the pair, and then written that segment.
			stray, err = findSegment(ctx, b)
			if err == nil && stray == "" {
				err = offerMarker(ctx, store, b)
			}
			if err != nil {
				return "", err
			}
		}
	}
}

// CheckBound fails unless the database and the bucket belong together. It changes neither.
func CheckBound(ctx context.Context, store *binding.Store, b bucket.Bucket) error {
	found, err := readMarker(ctx, b)
	if err != nil {
		return err
	}
	state, err := store.Read(ctx)
	if want := FormatID(state.ClusterID); err == nil && (found == nil || found.ClusterID != want) {
		return fmt.Errorf("the bucket has no %s of the database's cluster, %q; check --bucket and --postgres", markerKey, want)
	}
	return err
}

// CheckCounter fails if a release without the archive has deleted objects on the word of a newer database than this one. Such a
// release writes no increment, so the archive cannot show that.
func CheckCounter(ctx context.Context, store *binding.Store, b bucket.Bucket) error {
	found, err := readMarker(ctx, b)
	if err != nil || found == nil {
		return err
	}
	state, err := store.Read(ctx)
	if err == nil && found.Counter > state.Counter {
		return errOlder
	}
	return err
}

func errStranger(ofBucket, ofDatabase string) error {
	return fmt.Errorf("the bucket belongs to cluster %q and the database to cluster %q; check --bucket and --postgres", ofBucket, ofDatabase)
}

// ReadID returns the id of the cluster that a bucket belongs to, or "" if it belongs to none.
func ReadID(ctx context.Context, b bucket.Bucket) (string, error) {
	found, err := readMarker(ctx, b)
	if found == nil {
		return "", err
	}
	return found.ClusterID, nil
}

// findSegment returns the key of any one segment, or "" if the bucket has none.
func findSegment(ctx context.Context, b bucket.Bucket) (string, error) {
	for object, err := range b.List(ctx, segment.Folder) {
		if err != nil {
			return "", markIfDown(err)
		}
		if _, ours := segment.ParseKey(object.Key); ours {
			return object.Key, nil
		}
	}
	return "", nil
}

// offerMarker writes the marker. If another process has the right to write it, perhaps to another bucket, offerMarker only waits a
// moment.
func offerMarker(ctx context.Context, store *binding.Store, b bucket.Bucket) error {
	id, err := store.Begin(ctx, bindingTerm)
	if errors.Is(err, metadata.ErrConflict) {
		time.Sleep(bindingRetry)
		return nil
	}
	if err != nil {
		return err
	}
	return writeMarker(ctx, b, id)
}

// FormatID writes a cluster id as Kafka does.
func FormatID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func writeMarker(ctx context.Context, b bucket.Bucket, id [16]byte) error {
	data, err := json.Marshal(marker{Version: markerVersion, ClusterID: FormatID(id)})
	if err != nil {
		return err
	}
	return b.Put(ctx, markerKey, append(data, '\n'))
}

func readMarker(ctx context.Context, b bucket.Bucket) (*marker, error) {
	data, err := b.Get(ctx, markerKey)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, markIfDown(err)
	}
	var m marker
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("the bucket's %s is damaged or not Silt's: %w", markerKey, err)
	}
	if m.Version != markerVersion {
		return nil, fmt.Errorf("the bucket's %s has version %d, and this Silt reads %d", markerKey, m.Version, markerVersion)
	}
	return &m, nil
}
