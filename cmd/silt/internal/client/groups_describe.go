package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/ledger"
)

// These are the types that ListGroups gives. The fourth, "consumer", is described in the same way as "classic".
const (
	classicProtocol = "classic"
	shareProtocol   = "share"
	streamsProtocol = "streams"
)

// A group is what silt groups shows of a group of any protocol.
type group struct {
	Group      string         `json:"group"`
	State      string         `json:"state"`
	Lag        *int64         `json:"lag"`
	Members    []groupMember  `json:"members"`
	Partitions []partitionLag `json:"partitions"`

	protocol string
	err      error // Why the group could not be described.
}

type groupMember struct {
	Member     string `json:"member"`
	Client     string `json:"client"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`

	// Only a member of a streams group has the fields below.
	Process string   `json:"process,omitzero"`
	Active  []string `json:"active,omitzero"`
	Standby []string `json:"standby,omitzero"`
}

type partitionLag struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Committed *int64   `json:"committed"` // For a share group, its start offset.
	End       *int64   `json:"end"`
	Lag       *int64   `json:"lag"`
	Member    *string  `json:"member"`
	Members   []string `json:"members,omitzero"` // A share group has these in place of Member.

	internal bool // It belongs to one of a streams group's repartition topics.
}

func newGroup(name, protocol, state string) group {
	return group{Group: name, State: state, Members: []groupMember{}, Partitions: []partitionLag{}, protocol: protocol}
}

var errNoGroup = errors.New("there is no group")

func protocolName(g kadm.ListedGroup) string { return cmp.Or(g.GroupType, classicProtocol) }

// protocolOf returns "" if there is no such group.
func (k *kafka) protocolOf(ctx context.Context, name string) (string, error) {
	listed, err := k.admin.ListGroups(ctx)
	if g, ok := listed[name]; ok {
		return protocolName(g), nil
	}
	if err != nil {
		return "", fmt.Errorf("list the groups: %w", err)
	}
	return "", nil
}

// describeGroup first takes the group for a consumer group, since listing the groups to learn its protocol needs every broker.
func (k *kafka) describeGroup(ctx context.Context, name string) (group, error) {
	g, err := k.describeAs(ctx, classicProtocol, name)
	if !errors.Is(err, errNoGroup) {
		return g, err
	}
	protocol, failed := k.protocolOf(ctx, name)
	if protocol == "" {
		return g, cmp.Or(failed, err)
	}
	return k.describeAs(ctx, protocol, name)
}

func (k *kafka) describeAs(ctx context.Context, protocol, name string) (group, error) {
	groups, err := k.describeGroups(ctx, protocol, name)
	g := groups[name]
	switch err = cmp.Or(err, g.err); {
	case errors.Is(err, kerr.GroupIDNotFound), err == nil && g.State == "Dead":
		return group{}, fmt.Errorf("%w %q; silt groups lists them", errNoGroup, name)
	case err != nil:
		return group{}, fmt.Errorf("group %q: %w", name, err)
	}
	return g, nil
}

// describeGroups describes groups of one protocol. A failure that concerns a single group is in that group's err.
func (k *kafka) describeGroups(ctx context.Context, protocol string, names ...string) (map[string]group, error) {
	describe := k.describeConsumerGroups
	switch protocol {
	case shareProtocol:
		describe = k.describeShareGroups
	case streamsProtocol:
		describe = k.describeStreamsGroups
	}
	groups, err := describe(ctx, names)
	byName := map[string]group{}
	for _, g := range groups {
		g.Lag = g.totalLag()
		byName[g.Group] = g
	}
	return byName, err
}

func (k *kafka) describeConsumerGroups(ctx context.Context, names []string) (groups []group, err error) {
	lags, err := k.admin.Lag(ctx, names...)
	for name, described := range lags {
		g, owned := newGroup(name, classicProtocol, described.State), map[string]int{}
		g.err = described.Error()
		for _, p := range described.Lag.Sorted() {
			row := newPartitionLag(p)
			if p.Member != nil {
				row.Member = &p.Member.MemberID
				owned[p.Member.MemberID]++
			}
			g.Partitions = append(g.Partitions, row)
		}
		for _, m := range described.Members {
			g.Members = append(g.Members, groupMember{Member: m.MemberID, Client: m.ClientID, Host: m.ClientHost, Partitions: owned[m.MemberID]})
		}
		groups = append(groups, g)
	}
	return groups, err
}

func newPartitionLag(p kadm.GroupMemberLag) partitionLag {
	row := partitionLag{Topic: p.Topic, Partition: p.Partition, Committed: known(p.Commit.At), Lag: known(withoutGaps(p.Lag))}
	if p.End.Err == nil {
		row.End = &p.End.Offset
	}
	return row
}

// totalLag sums a group's lag over its partitions. It returns nil if any partition's lag is unknown, since a partial sum would make
// the group look less behind than it is.
func (g group) totalLag() *int64 {
	if g.err != nil {
		return nil
	}
	var total int64
	for _, p := range g.Partitions {
		if p.Lag == nil {
			return nil
		}
		total += *p.Lag
	}
	return &total
}

// withoutGaps takes the gaps that recoveries have left out of a lag. An unknown lag is negative, and stays so.
func withoutGaps(lag int64) int64 { return min(lag, int64(ledger.Distance(0, ledger.Offset(lag)))) }

// known returns nil for a negative number, which is how the protocol says "none".
func known(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}

// listOffsets asks for nothing if there are no topics, where kadm would ask for all of them. It leaves out the partitions of a broker
// that does not answer, whose offsets are then shown as unknown.
func listOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topics []string) (kadm.ListedOffsets, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	listed, err := list(ctx, topics...)
	if some, ok := errors.AsType[*kadm.ShardErrors](err); ok && !some.AllFailed {
		err = nil
	}
	return listed, err
}
