// Command silt-tables writes the topics of a Silt cluster as Iceberg tables.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/alecthomas/kong"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/tables"
)

// heapLimit leaves a quarter of 1 GiB for the program's code and for what the garbage collector has yet to free.
const heapLimit = 768 << 20

type commandLine struct {
	cli.PostgresFlag
	cli.BucketFlag
	HTTP              string        `default:"127.0.0.1:8077" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback /debug/pprof/."`
	SnapshotRetention time.Duration `default:"1h" help:"How long a table's snapshot can be read after a newer one has replaced it. A table keeps at most 100."`
	DeleteGrace       time.Duration `default:"10m" help:"How long a file stays in the bucket once no snapshot names it; at least 2s."`
	NoMigrate         bool          `help:"Leave the Postgres schema to silt migrate."`
	PublicLag         bool          `help:"Name tables in the metrics even if the cluster has logins or ACLs."`

	cli.LogFlags
	ShowVersion cli.VersionFlag `name:"version" env:"-" help:"Print the version."`
}

// Run writes tables until ctx ends.
func (c *commandLine) Run(ctx context.Context) error {
	return tables.Run(ctx, tables.Config{
		Postgres: c.Database().URL, PostgresFile: c.Database().URLFile, Bucket: c.Bucket, HTTP: c.HTTP,
		SnapshotRetention: c.SnapshotRetention, DeleteGrace: c.DeleteGrace, NoMigrate: c.NoMigrate, PublicLag: c.PublicLag,
	})
}

func newParser(c *commandLine) *kong.Kong {
	return kong.Must(c, kong.Name("silt-tables"), kong.DefaultEnvars("SILT"), cli.Durations(),
		kong.Description("Write each topic whose iceberg.mode is raw or schema as an Iceberg table. Any number of these may run."))
}

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapLimit)
	}
	var c commandLine
	err := cli.Start(newParser(&c), &c.LogFlags).Run()
	switch {
	case err == nil:
		return
	case c.LogsJSON():
		slog.Error("silt-tables has failed", "err", err)
	default:
		fmt.Fprintln(os.Stderr, show.Line("silt-tables: "+err.Error()))
	}
	os.Exit(1)
}
