package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/cmd/silt/internal/cli"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/show"
)

// GroupsCommand is silt groups.
type GroupsCommand struct {
	List  listGroupsCommand `cmd:"" default:"withargs" help:"List the consumer groups, with their members and lag."`
	Lag   lagCommand        `cmd:"" help:"Show how far a group is behind in each partition, and which member reads it."`
	Reset resetCommand      `cmd:"" help:"Move the offsets of a group that has no members."`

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
	groups, err := k.admin.ListGroups(ctx)
	if err != nil {
		return fmt.Errorf("list the groups: %w", err)
	}
	if len(groups) == 0 && !c.JSON {
		fmt.Fprintln(os.Stderr, "There are no groups. silt consume --group makes one.")
		return nil
	}
	lags, err := k.admin.Lag(ctx, groups.Groups()...)
	if err != nil {
		return fmt.Errorf("describe the groups: %w", err)
	}
	list, table := []listedGroup{}, show.NewTable("GROUP", "PROTOCOL", "STATE", "MEMBERS", "LAG")
	for _, g := range groups.Sorted() {
		row := listedGroup{g.Group, cmp.Or(g.GroupType, "classic"), g.State, len(lags[g.Group].Members), totalLag(lags[g.Group])}
		list = append(list, row)
		table.Row(row.Group, row.Protocol, row.State, row.Members, row.Lag)
	}
	return c.Print(list, table)
}

// totalLag sums a group's lag over its partitions. It returns nil if any partition's lag is unknown, since a partial sum would make
// the group look less behind than it is.
func totalLag(g kadm.DescribedGroupLag) *int64 {
	if g.Lag == nil {
		return nil
	}
	var total int64
	for _, partitions := range g.Lag {
		for _, p := range partitions {
			if p.Err != nil {
				return nil
			}
			total += withoutGaps(p.Lag)
		}
	}
	return &total
}

// withoutGaps takes the gaps that recoveries have left out of a lag. An unknown lag is negative, and stays so.
func withoutGaps(lag int64) int64 { return min(lag, int64(ledger.Distance(0, ledger.Offset(lag)))) }

var errNoGroup = errors.New("there is no group")

func describeGroup(ctx context.Context, admin *kadm.Client, name string) (kadm.DescribedGroupLag, error) {
	lags, err := admin.Lag(ctx, name)
	g := lags[name]
	switch err = cmp.Or(err, g.Error()); {
	case errors.Is(err, kerr.GroupIDNotFound), err == nil && g.State == "Dead":
		return g, fmt.Errorf("%w %q; silt groups lists them", errNoGroup, name)
	case err != nil:
		return g, fmt.Errorf("group %q: %w", name, err)
	}
	return g, nil
}

type lagCommand struct {
	groupArgument
	cli.JSONFlag
}

type groupLag struct {
	Group      string         `json:"group"`
	State      string         `json:"state"`
	Lag        *int64         `json:"lag"`
	Members    []groupMember  `json:"members"`
	Partitions []partitionLag `json:"partitions"`
}

type groupMember struct {
	Member     string `json:"member"`
	Client     string `json:"client"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`
}

type partitionLag struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Committed *int64  `json:"committed"`
	End       *int64  `json:"end"`
	Lag       *int64  `json:"lag"`
	Member    *string `json:"member"`
}

func (c *lagCommand) Run(ctx context.Context, k *kafka) error {
	g, err := describeGroup(ctx, k.admin, c.Group)
	if err != nil {
		return err
	}
	result := groupLag{c.Group, g.State, totalLag(g), []groupMember{}, []partitionLag{}}
	owned := map[string]int{}
	partitions := show.NewTable("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, p := range g.Lag.Sorted() {
		row := partitionLag{Topic: p.Topic, Partition: p.Partition, Committed: known(p.Commit.At), Lag: known(withoutGaps(p.Lag))}
		if p.End.Err == nil {
			row.End = &p.End.Offset
		}
		if p.Member != nil {
			row.Member = &p.Member.MemberID
			owned[p.Member.MemberID]++
		}
		result.Partitions = append(result.Partitions, row)
		partitions.Row(row.Topic, row.Partition, row.Committed, row.End, row.Lag, row.Member)
	}
	summary := show.NewTable("GROUP", "STATE", "MEMBERS", "LAG")
	summary.Row(c.Group, g.State, len(g.Members), result.Lag)
	if len(g.Members) == 0 {
		return c.Print(result, partitions, summary)
	}
	members := show.NewTable("MEMBER", "CLIENT", "HOST", "PARTITIONS")
	for _, m := range g.Members {
		result.Members = append(result.Members, groupMember{m.MemberID, m.ClientID, m.ClientHost, owned[m.MemberID]})
		members.Row(m.MemberID, m.ClientID, m.ClientHost, owned[m.MemberID])
	}
	return c.Print(result, partitions, members, summary)
}

// known returns nil for a negative number, which is how the protocol says "none".
func known(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}
