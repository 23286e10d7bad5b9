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

	// Explain is told what the process is waiting for while the database is closed, and is then given an empty text. It may be nil.
	Explain func(string)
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

	clusterID [16]byte
}

// Connect opens the database and the bucket, and binds them if both are new. It waits while the database is being checked or
// recovered, and refuses one that is behind the bucket's archive.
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
	c.Bucket = &Bucket{endpoints: e, location: c.Location}
	down, err := c.Bucket.awaitOpen(ctx, database)
	if err != nil {
		return Connection{}, err
	}
	if c.Store, err = metadata.Open(ctx, database); err != nil {
		return Connection{}, err
	}
	if err := c.bind(ctx, down); err != nil {
		c.Store.Close()
		return Connection{}, err
	}
	return c, nil
}

// bind checks the bucket against the database, unless down says that the bucket cannot be reached, and learns the cluster's id.
func (c *Connection) bind(ctx context.Context, down error) error {
	// Healing needs the bucket, so a check that had to wait for the bucket must be able to finish while the database is closed.
	b := c.Bucket
	b.store = c.Store.ForRecovery().Binding
	if down == nil {
		if down = b.check(ctx); down != nil && (!errors.Is(down, errBucketDown) || !b.endpoints.BucketMayBeDown) {
			return down
		}
	}
	binding, err := b.store.Read(ctx)
	if err != nil {
		return err
	}
	if down != nil {
		if !slices.Contains(binding.Buckets, c.Location.String()) {
			return down
		}
		b.endpoints.Logger.Warn("starting without the bucket", "err", down)
	}
	c.ID, c.clusterID = FormatID(binding.ClusterID), binding.ClusterID
	return nil
}
