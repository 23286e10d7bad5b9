package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
)

type deleteGroupCommand struct {
	groupArgument
	Topic *string `placeholder:"NAME" help:"Keep the group, and delete only its offsets in this topic."`
	cli.ConsentFlag
}

func (c *deleteGroupCommand) Run(ctx context.Context, k *kafka) error {
	g, err := k.describeGroup(ctx, c.Group)
	if err != nil {
		return err
	}
	if c.Topic != nil {
		return c.deleteOffsets(ctx, k.admin, g)
	}
	if len(g.Members) > 0 {
		return g.activeError()
	}
	if err := c.ask(ctx, g, "delete the group"); err != nil {
		return err
	}
	if deleted, err := k.admin.DeleteGroup(ctx, c.Group); errors.Is(err, kerr.NonEmptyGroup) {
		return fmt.Errorf("group %q has become active; %s", c.Group, stopConsumers)
	} else if err != nil {
		return fmt.Errorf("delete group %q: %w", c.Group, refusal{err, deleted.ErrMessage})
	}
	fmt.Printf("Deleted group %s.\n", show.Name(c.Group))
	return nil
}

// ask shows the offsets that will be lost, which is what an operator would need to put them back.
func (c *deleteGroupCommand) ask(ctx context.Context, g group, action string) error {
	if len(g.Partitions) > 0 {
		if err := g.partitionTable().Print(os.Stdout); err != nil {
			return err
		}
	}
	fmt.Printf("Group %s will forget its place in %s. If it reads there again, it begins as a new group does.\n",
		show.Name(c.Group), cli.Count(int64(len(g.Partitions)), "partition"))
	return failedTo("the group is unchanged", c.Confirm(ctx, action))
}

// deleteOffsets leaves it to the coordinator to refuse an active group. It allows one whose members no longer read the topic.
func (c *deleteGroupCommand) deleteOffsets(ctx context.Context, admin *kadm.Client, g group) error {
	name := *c.Topic
	g.Partitions = matching(g.Partitions, func(p partitionLag) bool { return p.Topic == name })
	if len(g.Partitions) == 0 {
		return fmt.Errorf("group %q has no offsets in topic %q; silt groups lag shows those that it has", c.Group, name)
	}
	if err := c.ask(ctx, g, "delete these offsets"); err != nil {
		return err
	}
	var err error
	if g.protocol == shareProtocol {
		deleted, failed := admin.DeleteShareGroupOffsets(ctx, c.Group, name)
		err = cmp.Or(failed, deleted.Error())
	} else {
		var partitions kadm.TopicsSet
		for _, p := range g.Partitions {
			partitions.Add(name, p.Partition)
		}
		deleted, failed := admin.DeleteOffsets(ctx, c.Group, partitions)
		err = cmp.Or(failed, deleted.Error())
	}
	if errors.Is(err, kerr.NonEmptyGroup) || errors.Is(err, kerr.GroupSubscribedToTopic) {
		return fmt.Errorf("group %q is active; %s", c.Group, stopConsumers)
	} else if err != nil {
		return fmt.Errorf("delete the offsets of group %q: %w", c.Group, err)
	}
	fmt.Printf("Deleted the offsets of group %s in topic %s.\n", show.Name(c.Group), name)
	return nil
}
