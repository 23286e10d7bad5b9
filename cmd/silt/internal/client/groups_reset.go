package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/internal/show"
)

type resetCommand struct {
	groupArgument
	To        show.Place `required:"" placeholder:"PLACE" help:"Where the group goes on in each partition: start, end, an offset, a time such as 2026-01-31T09:30:00Z, or a time ago such as 15m."`
	Topic     *string    `placeholder:"NAME" help:"Move the offsets of this topic only, which may be new to the group (all that it has offsets for)."`
	Partition *int32     `placeholder:"N" help:"Move the offset of this partition of --topic only."`
	Share     bool       `help:"If the group does not exist, create a share group and not a consumer group."`
	cli.ConsentFlag
}

// Validate checks the flags. Kong calls it before Run.
func (c *resetCommand) Validate() error {
	if c.Partition != nil && c.Topic == nil {
		return errors.New("--partition needs --topic")
	}
	return nil
}

const stopConsumers = "stop its consumers and try again. One that was killed stays a member until its session runs out, usually in 45 seconds"

// activeError refuses a change to a group that has members.
func (g group) activeError() error {
	return fmt.Errorf("group %q is active, with %s such as %q on %q; %s",
		g.Group, cli.Count(int64(len(g.Members)), "member"), g.Members[0].Client, g.Members[0].Host, stopConsumers)
}

func (c *resetCommand) Run(ctx context.Context, k *kafka) error {
	g, err := k.describeGroup(ctx, c.Group)
	switch {
	case errors.Is(err, errNoGroup) && c.Topic != nil:
		fmt.Printf("There is no group %s yet, so this creates it.\n", show.Name(c.Group))
		if c.Share {
			g.protocol = shareProtocol
		}
	case errors.Is(err, errNoGroup):
		return fmt.Errorf("%w, and with --topic this creates one", err)
	case err != nil:
		return err
	case c.Share && g.protocol != shareProtocol:
		return fmt.Errorf("group %q exists and is not a share group; leave out --share, or choose another name", c.Group)
	case len(g.Members) > 0:
		return g.activeError()
	}
	offsets, err := c.plan(ctx, k.admin, g.Partitions)
	if err != nil {
		return err
	}
	table := show.NewTable("TOPIC", "PARTITION", "COMMITTED", "NEW")
	for _, o := range offsets.Sorted() {
		var committed *int64
		if i := slices.IndexFunc(g.Partitions, func(p partitionLag) bool { return p.Topic == o.Topic && p.Partition == o.Partition }); i >= 0 {
			committed = g.Partitions[i].Committed
		}
		table.Row(o.Topic, o.Partition, committed, o.At)
	}
	if err := table.Print(os.Stdout); err != nil {
		return err
	}
	if err := c.Confirm(ctx, "move these offsets"); err != nil {
		return fmt.Errorf("the offsets are unchanged: %w", err)
	}
	// A consumer may have joined since the check above. Its offsets are safe: while a group has members, the coordinator refuses a
	// commit from anyone else.
	if err := c.store(ctx, k.admin, g.protocol, offsets); errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.NonEmptyGroup) {
		return fmt.Errorf("group %q has become active; %s", c.Group, stopConsumers)
	} else if err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", c.Group, err)
	}
	fmt.Println("The offsets are moved.")
	return nil
}

func (c *resetCommand) store(ctx context.Context, admin *kadm.Client, protocol string, offsets kadm.Offsets) error {
	if protocol != shareProtocol {
		return admin.CommitAllOffsets(ctx, c.Group, offsets)
	}
	altered, err := admin.AlterShareGroupOffsets(ctx, c.Group, offsets)
	return cmp.Or(err, altered.Error())
}

func (c *resetCommand) plan(ctx context.Context, admin *kadm.Client, current []partitionLag) (kadm.Offsets, error) {
	var names []string
	for _, p := range current {
		// A streams group fills its repartition topics again from its sources. If it reread both, it would count records twice.
		if !p.internal && !slices.Contains(names, p.Topic) {
			names = append(names, p.Topic)
		}
	}
	if c.Topic != nil {
		names = []string{*c.Topic}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("group %q has no offsets yet; name a topic with --topic", c.Group)
	}
	offsets := kadm.Offsets{}
	for _, name := range names {
		log, err := topic.Describe(ctx, admin, name)
		if err != nil {
			return nil, err
		}
		if log, err = log.Only(c.Partition); err != nil {
			return nil, err
		}
		found, err := log.Find(ctx, admin, c.To)
		if err != nil {
			return nil, err
		}
		for p, offset := range found {
			offsets.AddOffset(name, p, offset, -1)
		}
	}
	return offsets, nil
}
