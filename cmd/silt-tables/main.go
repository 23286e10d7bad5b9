// Command silt-tables writes the topics of a Silt cluster as Iceberg tables.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/tables"
)

// heapLimit leaves a quarter of 1 GiB for the program's code and for what the garbage collector has yet to free.
const heapLimit = 768 << 20

type commandLine struct {
	cli.TablesFlags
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

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapLimit)
	}
	var c commandLine
	err := cli.Start(cli.TablesParser(&c), &c.LogFlags).Run()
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
