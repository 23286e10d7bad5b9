package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
)

type topicConfigsCommand struct {
	topicArgument
	cli.JSONFlag
}

func (c *topicConfigsCommand) Run(ctx context.Context, k *kafka) error {
	return k.printConfigs(ctx, topicResource(c.Topic), c.JSONFlag)
}

type alterTopicCommand struct {
	topicArgument
	configFlags
	// SILT_PARTITIONS is for new topics, and must not grow one whose configs are changed.
	Partitions *int32 `env:"SILT_ALTER_PARTITIONS" placeholder:"N" help:"How many partitions it will have in all. Keys will map to other partitions."`
	cli.ConsentFlag
}

// Validate checks the flags. Kong calls it before Run.
func (c *alterTopicCommand) Validate() error {
	if !c.given() && c.Partitions == nil {
		return errors.New("give --config, --unset or --partitions")
	}
	return nil
}

func (c *alterTopicCommand) Run(ctx context.Context, k *kafka) error {
	detail, err := topic.Lookup(ctx, k.admin, c.Topic)
	if err != nil {
		return err
	}
	var change configChange
	if c.given() {
		if change, err = c.plan(ctx, k, topicResource(c.Topic)); err != nil {
			return err
		}
	}
	if change.removesRecords() {
		fmt.Printf("With these configs, topic %s may lose records at once, and they cannot be brought back.\n", c.Topic)
	}
	grows := c.Partitions != nil && int(*c.Partitions) != len(detail.Partitions)
	if grows {
		if err := k.planGrowth(ctx, detail, *c.Partitions); err != nil {
			return err
		}
	}
	if err = c.StopIfDryRun(); grows || change.removesRecords() {
		err = c.Confirm(ctx, "alter it")
	}
	if err != nil {
		return fmt.Errorf("the topic is unchanged: %w", err)
	}
	if c.given() {
		if err := change.apply(ctx, k); err != nil {
			return err
		}
		fmt.Printf("Topic %s has the new configs.\n", c.Topic)
	}
	if grows {
		return k.grow(ctx, c.Topic, *c.Partitions)
	} else if c.Partitions != nil {
		fmt.Printf("Topic %s already has %s.\n", c.Topic, cli.Count(int64(*c.Partitions), "partition"))
	}
	return nil
}

type growTopicCommand struct {
	topicArgument
	Partitions int32 `required:"" placeholder:"N" help:"How many partitions it will have in all."`
	cli.ConsentFlag
}

func (c *growTopicCommand) Run(ctx context.Context, k *kafka) error {
	detail, err := topic.Lookup(ctx, k.admin, c.Topic)
	if err != nil {
		return err
	}
	if err := k.planGrowth(ctx, detail, c.Partitions); err != nil {
		return err
	}
	if err := c.Confirm(ctx, "grow it"); err != nil {
		return fmt.Errorf("the topic is unchanged: %w", err)
	}
	return k.grow(ctx, c.Topic, c.Partitions)
}

const growWarning = `Topic %s goes from %d to %d partitions, and cannot shrink again.
Keys will map to other partitions. Records stay where they are, so a key's new records can be read before
its old ones, and compaction will not replace the old ones.
`

// planGrowth has the cluster check that a topic can grow, and says what that will do.
func (k *kafka) planGrowth(ctx context.Context, t kadm.TopicDetail, partitions int32) error {
	has := len(t.Partitions)
	if int(partitions) <= has {
		return fmt.Errorf("topic %q has %s and cannot shrink; --partitions is the new total, so it must be more", t.Topic, cli.Count(int64(has), "partition"))
	}
	checked, err := k.admin.ValidateUpdatePartitions(ctx, int(partitions), t.Topic)
	if err := growthError(t.Topic, checked, err); err != nil {
		return err
	}
	fmt.Printf(growWarning, t.Topic, has, partitions)
	return nil
}

func (k *kafka) grow(ctx context.Context, name string, partitions int32) error {
	grown, err := k.admin.UpdatePartitions(ctx, int(partitions), name)
	if err := growthError(name, grown, err); err != nil {
		return err
	}
	fmt.Printf("Topic %s has %d partitions.\n", name, partitions)
	return nil
}

func growthError(name string, answers kadm.CreatePartitionsResponses, err error) error {
	if err = cmp.Or(err, answers.Error()); err != nil {
		return fmt.Errorf("grow topic %q: %w", name, refusal{err, answers[name].ErrMessage})
	}
	return nil
}
