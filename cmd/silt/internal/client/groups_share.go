package client

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

func (k *kafka) describeShareGroups(ctx context.Context, names []string) (groups []group, err error) {
	described, err := k.admin.DescribeShareGroups(ctx, names...)
	if err != nil {
		return nil, err
	}
	offsets, err := k.admin.DescribeShareGroupOffsets(ctx, names...)
	if err != nil {
		return nil, err
	}
	var topics kadm.TopicsSet
	for _, its := range offsets {
		its.Offsets.Each(func(o kadm.ShareOffset) { topics.Add(o.Topic, o.Partition) })
	}
	ends, err := listOffsets(ctx, k.admin.ListEndOffsets, slices.Collect(maps.Keys(topics)))
	for name, d := range described {
		groups = append(groups, newShareGroup(d, offsets[name], ends))
	}
	return groups, err
}

func newShareGroup(described kadm.DescribedShareGroup, offsets kadm.DescribedShareGroupOffsets, ends kadm.ListedOffsets) group {
	g := newGroup(described.GroupID, shareProtocol, described.GroupState)
	g.err = cmp.Or(described.Err, offsets.Err)
	for _, m := range described.Members {
		member := groupMember{Member: m.MemberID, Client: m.ClientID, Host: m.ClientHost}
		m.Assignment.Each(func(string, int32) { member.Partitions++ })
		g.Members = append(g.Members, member)
	}
	for _, o := range offsets.Offsets.Sorted() {
		row := partitionLag{Topic: o.Topic, Partition: o.Partition, Members: []string{}}
		if o.Err == nil {
			row.Committed, row.Lag = known(o.StartOffset), known(withoutGaps(o.Lag))
		}
		if end, ok := ends.Lookup(o.Topic, o.Partition); ok && end.Err == nil {
			row.End = &end.Offset
		}
		for _, m := range described.Members {
			if m.Assignment.Lookup(o.Topic, o.Partition) {
				row.Members = append(row.Members, m.MemberID)
			}
		}
		g.Partitions = append(g.Partitions, row)
	}
	return g
}
