package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/operator"
	"github.com/silt/silt/compactor"
	"github.com/silt/silt/localstack"
)

// DevCommand is silt dev.
type DevCommand struct {
	Data     string `default:"silt-data" type:"path" help:"The folder that keeps the data between runs."`
	Gateways int    `default:"1" help:"How many gateways to run, on consecutive ports."`
	Restore  bool   `env:"-" help:"First make the database again from the bucket and the spools, as silt restore --yes does. Use it if the folder postgres is lost or old."`
	Tables   bool   `help:"Also run silt-tables, which writes topics as Iceberg tables. It must be beside silt or on PATH."`
	gatewayFlags
	compactorFlags
}

// Run runs Postgres, the gateways and a compactor until ctx ends.
func (c *DevCommand) Run(ctx context.Context, logs cli.LogFlags) error {
	if c.Gateways < 1 {
		return fmt.Errorf("--gateways must be at least 1, not %d", c.Gateways)
	}
	cfg, err := c.config()
	if err != nil {
		return err
	}
	collectSooner(int64(c.Gateways) * c.heapTarget())
	stack := localstack.Config{
		Dir: c.Data, Gateways: c.Gateways, Gateway: cfg,
		Compactor: compactor.Config{
			HTTP: "127.0.0.1:0", Superusers: c.Security.Superusers,
			Interval: c.CompactInterval, DeleteGrace: c.DeleteGrace, UndeleteWindow: c.undeleteWindow(),
		},
	}
	if !logs.LogsJSON() { // Otherwise each gateway's line in the log gives its addresses.
		stack.Ready = c.welcome
	}
	if c.Tables {
		program, err := findTables()
		if err != nil {
			return err
		}
		stack.Beside = func(ctx context.Context, postgres, bucket string) error {
			return runTables(ctx, program, postgres, bucket, logs)
		}
	}
	if c.Restore {
		stack.Prepare = func(ctx context.Context, postgres, bucket string, spools []string) error {
			restore := operator.RestoreCommand{Spool: spools}
			restore.Postgres, restore.Bucket, restore.Yes = postgres, bucket, true
			return restore.Run(ctx, logs)
		}
	}
	err = localstack.Run(ctx, stack)
	if errors.Is(err, heal.ErrNeedsRestore) {
		// The refusal's own advice names flags that silt dev does not have.
		return fmt.Errorf("the database in %s is missing, or is older than the bucket beside it; "+
			"to make it again from the bucket, run the same command once with --restore", filepath.Join(c.Data, "postgres"))
	}
	return err
}
