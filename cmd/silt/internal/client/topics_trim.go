package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/internal/show"
)

type trimTopicCommand struct {
	topicArgument
	Before    show.Place `required:"" placeholder:"PLACE" help:"The first record to keep: an offset, a time such as 2026-01-31T09:30:00Z, a time ago such as 7d, or end to keep none."`
	Partition *int32     `placeholder:"N" help:"Trim only this partition."`
	cli.ConsentFlag
}

func (c *trimTopicCommand) Run(ctx context.Context, k *kafka) error {
	log, starts, err := c.find(ctx, k.admin)
	if err != nil {
		return err
	}
	// Whoever may trim a topic need not be allowed to see its configs. The broker then refuses by itself.
	if configs, err := k.configs(ctx, topicResource(c.Topic)); err != nil && !Denied(err) {
		return err
	} else if configs["cleanup.policy"].Value == "compact" {
		return c.onlyCompacted()
	}
	var records int64
	offsets, table := kadm.Offsets{}, show.NewTable("PARTITION", "START", "NEW-START", "END")
	for _, p := range slices.Sorted(maps.Keys(starts)) {
		if starts[p] > log.Start[p] {
			records += withoutGaps(starts[p] - log.Start[p])
			offsets.AddOffset(c.Topic, p, starts[p], -1)
			table.Row(p, log.Start[p], starts[p], log.End[p])
		}
	}
	if len(offsets) == 0 {
		fmt.Printf("Topic %s has no records before that.\n", c.Topic)
		return nil
	}
	if err := table.Print(os.Stdout); err != nil {
		return err
	}
	count := cli.Count(records, "record")
	fmt.Printf("This deletes up to %s of topic %s, whether they have been read or not. It cannot be undone.\n", count, c.Topic)
	if err := c.Confirm(ctx, "delete them"); err != nil {
		return fmt.Errorf("the records are kept: %w", err)
	}
	deleted, err := k.admin.DeleteRecords(ctx, offsets)
	if err = cmp.Or(err, deleted.Error()); errors.Is(err, kerr.PolicyViolation) {
		return c.onlyCompacted()
	} else if err != nil {
		return topic.Explain(c.Topic, err)
	}
	fmt.Printf("Deleted up to %s.\n", count)
	return nil
}

func (c *trimTopicCommand) onlyCompacted() error {
	return fmt.Errorf("topic %q cannot be trimmed, since its cleanup.policy lacks delete; to remove a key, produce a tombstone", c.Topic)
}

// find returns the log as it is now, and where its partitions are to start. Those are fixed offsets even for "end", so a record that
// arrives while the user is asked stays.
func (c *trimTopicCommand) find(ctx context.Context, admin *kadm.Client) (topic.Log, topic.Offsets, error) {
	log, err := topic.Describe(ctx, admin, c.Topic)
	if err != nil {
		return log, nil, err
	}
	if log, err = log.Only(c.Partition); err != nil {
		return log, nil, err
	}
	if c.Before.Time == nil && c.Before.Offset > 0 && !c.Before.IsEnd() && len(log.End) > 1 {
		return log, nil, fmt.Errorf("an offset means another record in each of the %d partitions; add --partition, or give a time such as 7d", len(log.End))
	}
	starts, err := log.Find(ctx, admin, c.Before)
	return log, starts, err
}
