// Package operator holds the commands that work directly on a cluster's database and bucket, without a gateway: silt migrate, silt
// restore, silt check, silt inspect, silt segments, silt tables, and those for deleted topics.
package operator

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/gateway"
	"github.com/silt/silt/internal/archive"
)

// CheckCommand is silt check.
type CheckCommand struct {
	cli.PostgresFlag
	cli.BucketFlag
	Deep bool `help:"Also read every record and the archive, and verify their checksums."`
	cli.JSONFlag
}

// Run audits the cluster and prints what it found. It returns an error if there is damage.
func (c *CheckCommand) Run(ctx context.Context) error {
	cl, err := audit.Open(ctx, c.Database(), c.Bucket)
	if err != nil {
		return err
	}
	defer cl.Store.Close()
	var bar cli.Progress
	result := checkResult{Deep: c.Deep, Damage: []string{}}
	r, err := audit.Check(ctx, cl, audit.Options{Deep: c.Deep, Progress: &bar, CheckGroup: gateway.CheckGroup, Found: func(damage string) {
		result.Damage = append(result.Damage, damage)
		if !c.JSON {
			bar.Clear()
			fmt.Println("DAMAGE", damage)
		}
	}})
	bar.End()
	result.Finished = err == nil
	if err != nil {
		err = fmt.Errorf("the check did not finish: %w", err)
	} else if r.Findings > 0 {
		err = fmt.Errorf("the cluster is damaged: %s", cli.Count(r.Findings, "finding"))
	}
	if c.JSON {
		result.fill(r)
		return cmp.Or(err, c.Print(result))
	}
	if r.Unnamed > 0 {
		fmt.Printf("DAMAGE in %s not shown\n", cli.Count(r.Unnamed, "more place"))
	}
	if result.Finished {
		c.printReport(r)
	}
	return err
}

func (c *CheckCommand) printReport(r audit.Report) {
	fmt.Printf("Checked %s, %s (%s) and %s.\n",
		cli.Count(r.Partitions, "partition"), cli.Count(r.Slices, "slice"), humanize.IBytes(uint64(r.Bytes)), cli.Count(r.Segments, "segment"))
	if r.Overtaken > 0 {
		fmt.Printf("The compactor moved or dropped %s before the check could read them.\n", cli.Count(r.Overtaken, "slice"))
	}
	printTally("Spooled segments, whose bytes were not checked (see silt segments)", r.Spooled)
	printTally("Abandoned segments, whose records readers skip", r.Abandoned)
	printTally("Dead segments, which the compactor will delete", r.Dead)
	printTally("Orphans, which have no row (uploads under way, or left by a crash)", r.Orphans)
	printTally("Foreign files, which Silt leaves alone", r.Foreign)
	printArchive(r.Archive)
	switch {
	case r.Findings > 0: // The command's error says so.
	case c.Deep:
		fmt.Println("No damage found.")
	default:
		fmt.Println("No damage found. Checksums were not verified; --deep does that.")
	}
}

func printArchive(r audit.ArchiveReport) {
	switch {
	case r.Newest() == 0 && !r.Progress.Begun:
		fmt.Println("There is no archive yet. Archiving begins once the last process of the previous release has stopped.")
	case r.Newest() == 0:
		fmt.Println("The bucket has no archive. A running gateway or compactor writes one.")
	case r.Checkpoints == 0:
		fmt.Println("The archive is broken, so the database cannot be restored from it.")
	default:
		fmt.Printf("The archive reaches increment %d, as of %s, and has %s. It takes %s.\n",
			r.Last.Number, r.Last.Time.Format(time.RFC3339), cli.Count(int64(r.Checkpoints), "usable checkpoint"),
			humanize.IBytes(uint64(archive.Bytes(r.Increments)+archive.Bytes(r.Parts))))
	}
}

func printTally(title string, t audit.Tally) {
	if t.Count == 0 {
		fmt.Printf("%s: none\n", title)
		return
	}
	fmt.Printf("%s: %d (%s)\n", title, t.Count, humanize.IBytes(uint64(t.Bytes)))
	for _, key := range t.First {
		fmt.Printf("  %q\n", key)
	}
	if more := t.Count - int64(len(t.First)); more > 0 {
		fmt.Printf("  and %d more\n", more)
	}
}
