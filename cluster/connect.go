// Package cluster ties one database to one bucket. It refuses a pair that do not belong together.
// Its API may change.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/metadata"
)

// Endpoints says where a cluster is.
type Endpoints struct {
	Postgres, PostgresFile, Bucket string
	NoMigrate                      bool
	// BucketMayBeDown lets Connect succeed although the bucket cannot be reached, if the database has been used with that bucket
	// before.
	BucketMayBeDown bool

	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Disk    disk.FS // Holds a file:// bucket. Nil means the operating system's.
}

// A Connection is a database and the bucket that belongs to it. The caller closes the store.
type Connection struct {
	ID       string
	Store    *metadata.Store
	Bucket   *Bucket
	Location bucket.Location
}

// Connect opens the database and the bucket, and binds them if both are new.
func Connect(ctx context.Context, e Endpoints) (c Connection, err error) {
	if c.Location, err = bucket.Parse(e.Bucket); err != nil {
		return c, err
	}
	database := metadata.Config{URL: e.Postgres, URLFile: e.PostgresFile, Logger: e.Logger, Metrics: e.Metrics}
	if !e.NoMigrate {
		if err := metadata.Migrate(ctx, database); err != nil {
			return c, err
		}
	}
	if c.Store, err = metadata.Open(ctx, database); err != nil {
		return c, err
	}
	c.Bucket = &Bucket{endpoints: e, location: c.Location, store: c.Store.Binding}
	c.ID, err = c.Bucket.check(ctx)
	if errors.Is(err, errBucketDown) && e.BucketMayBeDown {
		if binding, unread := c.Store.Binding.Read(ctx); unread == nil && slices.Contains(binding.Buckets, c.Location.String()) {
			e.Logger.Warn("starting without the bucket", "err", err)
			c.ID, err = formatID(binding.ClusterID), nil
		}
	}
	if err != nil {
		c.Store.Close()
		return Connection{}, err
	}
	return c, nil
}
