// Package audit compares a live cluster's database with its bucket, and prints segments. It changes neither of them. Its API may
// change.
//
// The cluster keeps running during an audit. So facts from Postgres are compared with each other only if they come from one
// snapshot. And a fault in an object counts only if Postgres needed that object both before and after the bucket was asked for it.
package audit

import (
	"context"
	"errors"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/metadata"
)

// A Cluster is a database and the bucket that belongs to it. The caller closes the store.
type Cluster struct {
	Store  *metadata.Store
	Bucket bucket.Bucket
}

// Open opens a database and a bucket, and fails unless they are bound to each other. It neither migrates nor binds.
func Open(ctx context.Context, database metadata.Config, bucketURL string) (c Cluster, err error) {
	if c.Bucket, err = OpenBucket(ctx, bucketURL); err != nil {
		return c, err
	}
	if c.Store, err = metadata.OpenForOperator(ctx, database); err != nil {
		return c, err
	}
	if err = cluster.CheckBound(ctx, c.Store.Binding, c.Bucket); err != nil {
		c.Store.Close()
		return Cluster{}, err
	}
	return c, nil
}

// OpenBucket opens a bucket to read it.
func OpenBucket(ctx context.Context, url string) (bucket.Bucket, error) {
	location, err := bucket.Parse(url)
	if err != nil {
		return nil, err
	}
	return bucket.Open(ctx, location, bucket.Options{Disk: readOnly{disk.OS{}}})
}

var errReadOnly = errors.New("this command only reads it")

// readOnly keeps a file:// bucket from making its folder, and from clearing out old temporary files.
type readOnly struct{ disk.FS }

func (readOnly) Create(string) (disk.File, error) { return nil, errReadOnly }
func (readOnly) Mkdir(string) error               { return errReadOnly }
func (readOnly) Rename(string, string) error      { return errReadOnly }
func (readOnly) Link(string, string) error        { return errReadOnly }
func (readOnly) Remove(string) error              { return errReadOnly }
