package operator

import (
	"context"
	"fmt"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/metadata"
)

// MigrateCommand is silt migrate.
type MigrateCommand struct {
	cli.PostgresFlag
}

// Run applies the migrations that the database lacks.
func (c *MigrateCommand) Run(ctx context.Context) error {
	if err := metadata.Migrate(ctx, c.Database()); err != nil {
		return err
	}
	fmt.Println("The schema is up to date.")
	return nil
}
