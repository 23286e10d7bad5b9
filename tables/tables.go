// Package tables writes topics as Iceberg tables. Its API may change.
package tables

import (
	"context"

	_ "github.com/apache/arrow-go/v18/parquet/pqarrow" // The writer of data files.
	_ "github.com/apache/iceberg-go/table"             // The tables' metadata.

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/web"
)

// Run writes tables until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	server, err := web.Start(web.Config{HTTP: cfg.HTTP, Logger: cfg.Logger})
	if err != nil {
		return err
	}
	defer server.Stop()
	conn, err := cluster.Connect(ctx, cluster.Endpoints{
		Postgres: cfg.Postgres, PostgresFile: cfg.PostgresFile, Bucket: cfg.Bucket,
		NoMigrate: cfg.NoMigrate, Explain: server.Explain, Logger: cfg.Logger, Metrics: server.Metrics,
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer conn.Store.Close()
	server.Ready.Store(true)
	cfg.Logger.Info("silt-tables ready", "http", server.Addr)
	if cfg.Ready != nil {
		cfg.Ready(Info{HTTP: server.Addr})
	}
	return conn.Store.Follow(ctx)
}
