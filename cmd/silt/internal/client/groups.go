package client

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
)

// GroupsCommand is silt groups.
type GroupsCommand struct {
	List    listGroupsCommand   `cmd:"" default:"withargs" help:"List the consumer, share and streams groups, with their members and lag."`
	Lag     lagCommand          `cmd:"" aliases:"describe" help:"Show how far a group is behind in each partition, its members, and their partitions or tasks."`
	Reset   resetCommand        `cmd:"" help:"Move the offsets of a group that has no members."`
	Configs groupConfigsCommand `cmd:"" help:"Show all of a group's configs, with the defaults."`
	Alter   alterGroupCommand   `cmd:"" help:"Change a group's configs. The group need not exist yet."`
	Delete  deleteGroupCommand  `cmd:"" help:"Delete a group that has no members, or its offsets in one topic."`

	clientFlags
}

type groupArgument struct {
	Group string `arg:"" help:"The group's name."`
}

type listGroupsCommand struct{ cli.JSONFlag }

type listedGroup struct {
	Group    string `json:"group"`
	Protocol string `json:"protocol"`
	State    string `json:"state"`
	Members  int    `json:"members"`
	Lag      *int64 `json:"lag"`
}

func (c *listGroupsCommand) Run(ctx context.Context, k *kafka) error {
	listed, err := k.admin.ListGroups(ctx)
	if err != nil {
		return fmt.Errorf("list the groups: %w", err)
	}
	if len(listed) == 0 && !c.JSON {
		fmt.Fprintln(os.Stderr, "There are no groups. silt consume --group makes one.")
		return nil
	}
	byProtocol := map[string][]string{}
	for name, g := range listed {
		byProtocol[protocolName(g)] = append(byProtocol[protocolName(g)], name)
	}
	described := map[string]map[string]group{}
	for protocol, names := range byProtocol {
		if described[protocol], err = k.describeGroups(ctx, protocol, names...); err != nil {
			return fmt.Errorf("describe the groups: %w", err)
		}
	}
	list, table := []listedGroup{}, show.NewTable("GROUP", "PROTOCOL", "STATE", "MEMBERS", "LAG")
	for _, g := range listed.Sorted() {
		detail := described[protocolName(g)][g.Group]
		row := listedGroup{g.Group, protocolName(g), g.State, len(detail.Members), detail.Lag}
		list = append(list, row)
		table.Row(row.Group, row.Protocol, row.State, row.Members, row.Lag)
	}
	return c.Print(list, table)
}

type lagCommand struct {
	groupArgument
	cli.JSONFlag
}

func (c *lagCommand) Run(ctx context.Context, k *kafka) error {
	g, err := k.describeGroup(ctx, c.Group)
	if err != nil {
		return err
	}
	summary := show.NewTable("GROUP", "STATE", "MEMBERS", "LAG")
	summary.Row(c.Group, g.State, len(g.Members), g.Lag)
	if len(g.Members) == 0 {
		return c.Print(g, g.partitionTable(), summary)
	}
	return c.Print(g, g.partitionTable(), g.memberTable(), summary)
}

func (g group) partitionTable() *show.Table {
	if g.protocol == shareProtocol {
		table := show.NewTable("TOPIC", "PARTITION", "START", "END", "LAG", "MEMBERS")
		for _, p := range g.Partitions {
			table.Row(p.Topic, p.Partition, p.Committed, p.End, p.Lag, len(p.Members))
		}
		return table
	}
	table := show.NewTable("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, p := range g.Partitions {
		table.Row(p.Topic, p.Partition, p.Committed, p.End, p.Lag, p.Member)
	}
	return table
}

func (g group) memberTable() *show.Table {
	if g.protocol == streamsProtocol {
		tasks := func(ids []string) string { return cmp.Or(strings.Join(ids, ","), "-") }
		table := show.NewTable("MEMBER", "CLIENT", "HOST", "PROCESS", "ACTIVE", "STANDBY")
		for _, m := range g.Members {
			table.Row(m.Member, m.Client, m.Host, m.Process, tasks(m.Active), tasks(m.Standby))
		}
		return table
	}
	table := show.NewTable("MEMBER", "CLIENT", "HOST", "PARTITIONS")
	for _, m := range g.Members {
		table.Row(m.Member, m.Client, m.Host, m.Partitions)
	}
	return table
}
