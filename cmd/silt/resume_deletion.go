package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/silt/silt/internal/audit"
	"github.com/silt/silt/internal/cluster"
)

type resumeDeletionCommand struct {
	postgresFlag
	bucketFlag
	// Consent is given for one run, so it has no variable.
	Yes bool `env:"-" help:"Do not ask."`
}

const resumeWarning = `Orphans include every record written after the backup was taken. Their objects may be the only copy.
Retention and key compaction resume too, by the topic configs that this database holds.
`

func (c *resumeDeletionCommand) Run(ctx context.Context) error {
	cl, err := audit.Open(ctx, c.Postgres, c.Bucket)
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
	if bar.end(); err != nil {
		return err
	}
	fmt.Println("The database is older than the bucket, as after a restore. If deletion resumes, the compactor deletes:")
	printTally("Dead segments, which no slice refers to", listing.Dead)
	printTally("Orphans, which this database does not know", listing.Orphans)
	fmt.Print(resumeWarning)
	if !c.Yes {
		if err := confirm(ctx); err != nil {
			return fmt.Errorf("deletion stays stopped: %w", err)
		}
	}
	if err := cluster.ResumeDeletion(ctx, cl.Store, cl.Bucket); err != nil {
		return err
	}
	fmt.Println("Deletion is resumed.")
	return nil
}

func confirm(ctx context.Context) error {
	// With the output sent elsewhere, the question would be answered unseen.
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("there is no terminal to ask on; pass --yes to resume it")
	}
	fmt.Print("Type yes to resume deletion: ")
	answered := make(chan string, 1)
	go func() { // A read cannot be cancelled, so after Ctrl-C this ends with the process.
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answered <- line
	}()
	select {
	case <-ctx.Done():
		return errors.New("interrupted")
	case line := <-answered:
		if !strings.EqualFold(strings.TrimSpace(line), "yes") {
			return errors.New("the answer was not yes")
		}
		return nil
	}
}
