package operator

import (
	"context"
	"fmt"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/cmd/silt/internal/cli"
)

// ResumeDeletionCommand is silt resume-deletion.
type ResumeDeletionCommand struct {
	cli.PostgresFlag
	cli.BucketFlag
	cli.ConsentFlag
}

const resumeWarning = `Orphans include every record written after the backup was taken. Their objects may be the only copy.
Retention and key compaction resume too, by the topic configs that this database holds.
`

// Run shows what the compactor would delete, and lets it delete again once the user has agreed.
func (c *ResumeDeletionCommand) Run(ctx context.Context) error {
	cl, err := audit.Open(ctx, c.Database(), c.Bucket)
	if err != nil {
		return err
	}
	defer cl.Store.Close()
	if !cl.DeletionStopped {
		fmt.Println("Deletion is not stopped, so there is nothing to do.")
		return nil
	}
	var bar progress
	listing, err := audit.List(ctx, cl, &bar)
	bar.end()
	if err != nil {
		return err
	}
	fmt.Println("The database is older than the bucket, as after a restore. If deletion resumes, the compactor deletes:")
	printTally("Dead segments, which no slice refers to", listing.Dead)
	printTally("Orphans, which this database does not know", listing.Orphans)
	fmt.Print(resumeWarning)
	if err := c.Confirm(ctx, "resume deletion"); err != nil {
		return fmt.Errorf("deletion stays stopped: %w", err)
	}
	if err := cluster.ResumeDeletion(ctx, cl.Store.Binding, cl.Bucket); err != nil {
		return err
	}
	fmt.Println("Deletion is resumed.")
	return nil
}
