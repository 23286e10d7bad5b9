package server

import (
	"context"
	"fmt"

	"github.com/silt/silt/compactor"
	"github.com/silt/silt/localstack"
)

// DevCommand is silt dev.
type DevCommand struct {
	Data     string `default:"silt-data" type:"path" help:"The folder that keeps the data between runs."`
	Gateways int    `default:"1" help:"How many gateways to run, on consecutive ports."`
	gatewayFlags
	compactorFlags
}

// Run runs Postgres, the gateways and a compactor until ctx ends.
func (c *DevCommand) Run(ctx context.Context) error {
	if c.Gateways < 1 {
		return fmt.Errorf("--gateways must be at least 1, not %d", c.Gateways)
	}
	cfg, err := c.config()
	if err != nil {
		return err
	}
	collectSooner()
	return localstack.Run(ctx, localstack.Config{
		Dir: c.Data, Gateways: c.Gateways, Gateway: cfg, Ready: c.welcome,
		Compactor: compactor.Config{
			HTTP: "127.0.0.1:0", Superusers: c.Security.Superusers,
			Interval: c.CompactInterval, DeleteGrace: c.DeleteGrace, UndeleteWindow: c.undeleteWindow(),
		},
	})
}
