package mirroring

import (
	"context"
	"fmt"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/mirror/verify"
)

type verifyCommand struct {
	Source client.SourceFlags `embed:"" group:"Source"`
	topicFlags
	Wait     time.Duration `env:"-" default:"30s" help:"How long the mirror gets to copy what the source had when the comparison began."`
	Promoted bool          `env:"-" help:"The topics have been promoted, so Silt may have deleted their oldest records, and may have newer ones."`
	cli.JSONFlag
	Silt client.GatewayFlags `embed:"" group:"Connection"`
}

func (c *verifyCommand) Run(ctx context.Context) (err error) {
	bar := cli.Progress{HiddenUntil: time.Now().Add(time.Second)}
	cfg := verify.Config{Topics: c.Topics, ExcludeTopics: c.ExcludeTopics, Wait: c.Wait, Promoted: c.Promoted, Progress: &bar}
	if cfg.Source, err = c.Source.Connect(ctx); err != nil {
		return err
	}
	if cfg.Silt, err = c.Silt.Connect(ctx); err != nil {
		return err
	}
	results, err := verify.Run(ctx, cfg)
	bar.End()
	if err != nil {
		return fmt.Errorf("the comparison did not finish: %w", err)
	}
	var differences int64
	table := show.NewTable("TOPIC", "EQUAL", "COMPACTED", "DIFFERENT")
	for _, r := range results {
		differences += r.Differences
		table.Row(r.Topic, r.Records, r.Compacted, r.Differences)
	}
	if err := c.Print(results, table); err != nil {
		return err
	}
	if !c.JSON {
		c.printFindings(results, differences)
	}
	if differences > 0 {
		return fmt.Errorf("the two sides differ in %s", cli.Count(differences, "place"))
	}
	return nil
}

func (c *verifyCommand) printFindings(results []verify.Result, differences int64) {
	fmt.Println()
	for _, r := range results {
		topic := show.Name(r.Topic)
		for _, difference := range r.Named {
			fmt.Printf("DIFFERENT %s: %s\n", topic, difference)
		}
		if more := r.Differences - int64(len(r.Named)); more > 0 {
			fmt.Printf("DIFFERENT %s: in %s not shown\n", topic, cli.Count(more, "more place"))
		}
		if r.Expired > 0 {
			fmt.Printf("Not compared: %s at the start of %s, which Silt has already deleted.\n", cli.Count(r.Expired, "offset"), topic)
		}
		if r.Beyond > 0 {
			fmt.Printf("Not compared: %s of %s beyond the source's end.\n", cli.Count(r.Beyond, "offset"), topic)
		}
		if r.Expired+r.Beyond > 0 && !c.Promoted {
			fmt.Printf("If %s has been promoted, pass --promoted to allow that.\n", topic)
		}
	}
	if differences == 0 {
		fmt.Println("No difference found.")
	}
}
