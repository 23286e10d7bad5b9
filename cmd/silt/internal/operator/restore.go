package operator

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/cluster/restore"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/segmenter/spool"
)

// RestoreCommand is silt restore.
type RestoreCommand struct {
	cli.PostgresFlag
	cli.BucketFlag
	Spool []string `sep:"none" placeholder:"DIR" help:"A lost gateway's spool, or a copy of it, which may hold records that the bucket lacks. It is only read. Give one for each gateway."`
	cli.ConsentFlag
}

// Run restores the database, prints what came back, and audits the result.
func (c *RestoreCommand) Run(ctx context.Context, logs cli.LogFlags) error {
	b, err := c.openBucket(ctx)
	if err != nil {
		return err
	}
	stages := stages{logged: logs.LogsJSON()}
	err = restore.Run(ctx, restore.Config{
		Database: c.Database(), Bucket: b, OpenSpools: c.openSpools, DryRun: c.DryRun, Progress: stages.tell,
		Confirm: func(loss restore.Loss) error {
			stages.End()
			printLoss(os.Stdout, loss)
			return c.Confirm(ctx, "restore the database")
		},
		Warn: func(refusal error) {
			stages.End()
			fmt.Printf("The dry run goes on, although a restore would be refused now: %s.\n", refusal)
		},
		Reported: func(r recovery.Report) error {
			stages.End()
			if c.DryRun {
				fmt.Println("This is a dry run, which changes nothing. A restore would report:")
			}
			return printRestored(os.Stdout, r)
		},
	})
	stages.End()
	if err != nil || c.DryRun {
		return err
	}
	fmt.Println("The database is restored, and gateways can start. Running silt check:")
	return (&CheckCommand{PostgresFlag: c.PostgresFlag, BucketFlag: c.BucketFlag}).Run(ctx)
}

func (c *RestoreCommand) openBucket(ctx context.Context) (bucket.Bucket, error) {
	// Opening a folder for writing would create it, so a mistyped one has to be found out first.
	b, err := audit.OpenBucket(ctx, c.Bucket)
	if err != nil || c.DryRun {
		return b, err
	}
	location, err := bucket.Parse(c.Bucket)
	if err != nil {
		return nil, err
	}
	return bucket.Open(ctx, location, bucket.Options{})
}

func (c *RestoreCommand) openSpools(clusterID string) (spools []salvage.Copies, err error) {
	for _, dir := range c.Spool {
		copies, err := spool.ReadFolder(disk.OS{}, dir, clusterID)
		if err != nil {
			return nil, err
		}
		spools = append(spools, copies)
	}
	return spools, nil
}

// stages names each stage of a restore on standard error. On a terminal, a stage of known length also has a bar.
type stages struct {
	cli.Progress
	logged      bool // Name the stages in the log, and not in lines of text.
	name        string
	done, total int64
}

func (s *stages) tell(name string, done, total int64) {
	if name != s.name {
		s.End()
		if s.logged {
			slog.Info("restoring", "stage", name)
		} else {
			fmt.Fprintln(os.Stderr, name+"...")
		}
	}
	if name != s.name || total != s.total {
		s.name, s.done, s.total = name, 0, total
		s.Begin("", total)
	}
	s.Advance(done - s.done)
	s.done = done
}
