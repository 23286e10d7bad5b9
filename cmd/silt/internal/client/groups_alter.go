package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
)

type groupConfigsCommand struct {
	groupArgument
	cli.JSONFlag
}

func (c *groupConfigsCommand) Run(ctx context.Context, k *kafka) error {
	return k.printConfigs(ctx, groupResource(c.Group), c.JSONFlag)
}

type alterGroupCommand struct {
	groupArgument
	configFlags
	cli.DryRunFlag
}

// Validate checks the flags. Kong calls it before Run.
func (c *alterGroupCommand) Validate() error {
	if !c.given() {
		return errors.New("give --config or --unset")
	}
	return nil
}

func (c *alterGroupCommand) Run(ctx context.Context, k *kafka) error {
	change, err := c.plan(ctx, k, groupResource(c.Group))
	if err = cmp.Or(err, c.StopIfDryRun()); err != nil {
		return err
	}
	if err := change.apply(ctx, k); err != nil {
		return err
	}
	fmt.Printf("Group %s has the new configs.\n", show.Name(c.Group))
	return nil
}
