package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/groups"
)

// maxInCell is how many tasks, topics, partitions or members one cell lists.
const maxInCell = 12

type member struct {
	group.Owner
	Count int
	Lag   ledger.Offset
}

// Assignment lists the member's topics, each with its partitions.
func (m *member) Assignment() (topics []string) {
	for _, topic := range slices.Sorted(maps.Keys(m.Partitions)) {
		indexes, more := m.Partitions[topic], ""
		if len(indexes) > maxInCell {
			indexes, more = indexes[:maxInCell], fmt.Sprintf(" of %d", len(indexes))
		}
		topics = append(topics, fmt.Sprint(topic, " ", indexes, more))
	}
	return topics
}

// A groupPartition is a partition of a topic that a group subscribes to or has a place in.
type groupPartition struct {
	Topic                string
	Index                int
	Committed, Head, Lag ledger.Offset     // Without an offset, Committed is negative.
	Share                *sharestate.State // In a share group. Committed is then its start offset.
	Members              []string          // Only in a share group can there be several.
}

type groupPage struct {
	*groupRow
	Coordinator    int32
	MemberTable    table[*member]
	PartitionTable table[*groupPartition]
}

func (c *console) group(ctx context.Context, r request) (page, error) {
	id := r.query.Get("id")
	var g *storedGroup
	if err := c.eachGroup(ctx, r, []string{id}, func(found *storedGroup) { g = found }); err != nil {
		return page{}, err
	}
	if g == nil {
		return page{}, notFound("There is no group %q.", id)
	}
	c.addOutlooks(ctx, []*groupRow{&g.groupRow})
	partitions, byTopic := g.partitions()
	members := c.membersOf(g, byTopic)
	return page{template: "group", Title: cmp.Or(id, "(no name)"), Refresh: true, Body: groupPage{
		groupRow: &g.groupRow, Coordinator: c.Routes().Coordinator(groups.SlotOf(id)),
		MemberTable:    newTable(r, listing{name: "members", noun: "members", order: "member"}, members, memberColumns(g.Protocol)...),
		PartitionTable: newTable(r, listing{noun: "partitions", order: "-lag"}, partitions, groupPartitionColumns(g.Protocol)...),
	}}, nil
}

// partitions returns every partition of the group's topics, both in order and by topic.
func (g *storedGroup) partitions() (all []*groupPartition, byTopic map[string][]groupPartition) {
	byTopic = make(map[string][]groupPartition, len(g.topics))
	for _, t := range slices.SortedFunc(maps.Keys(g.topics), func(a, b *topicLogs) int { return strings.Compare(a.Name, b.Name) }) {
		rows := make([]groupPartition, len(t.logs))
		for i, log := range t.logs {
			rows[i] = groupPartition{
				Topic: t.Name, Index: i, Committed: ledger.NoOffset, Head: log.Head, Lag: g.untouchedLag(ledger.Distance(log.Start, log.Head)),
			}
			all = append(all, &rows[i])
		}
		byTopic[t.Name] = rows
	}
	for _, p := range g.places {
		if rows := byTopic[p.topic.Name]; int(p.index) < len(rows) { // Another topic may just have taken the name.
			rows[p.index].Committed, rows[p.index].Share, rows[p.index].Lag = p.committed, p.share, p.lag()
		}
	}
	return all, byTopic
}

// membersOf returns a group's members, and names each in its partitions. It ignores assignments of partitions that do not exist.
func (c *console) membersOf(g *storedGroup, byTopic map[string][]groupPartition) (members []*member) {
	if g.machine == nil {
		return nil
	}
	for _, owner := range g.machine.Owners(c.topicName, func(topic string) int { return len(byTopic[topic]) }) {
		m := &member{Owner: owner}
		for topic, indexes := range m.Partitions {
			for _, index := range indexes {
				if rows := byTopic[topic]; index >= 0 && int(index) < len(rows) {
					rows[index].Members = append(rows[index].Members, m.ID)
					m.Count, m.Lag = m.Count+1, m.Lag+rows[index].Lag
				}
			}
		}
		members = append(members, m)
	}
	return members
}

func (c *console) topicName(id [16]byte) string {
	if topic := c.Store.Topics.ByID(id); topic != nil {
		return topic.Name
	}
	return ""
}

func memberColumns(protocol string) []column[*member] {
	columns := []column[*member]{
		textColumn("Member", func(m *member) string { return m.ID }),
		textColumn("Client", func(m *member) string { return m.Client.ID }),
		textColumn("Host", func(m *member) string { return m.Client.Host }),
	}
	lag := numberColumn("Lag", func(m *member) ledger.Offset { return m.Lag })
	switch protocol {
	case "share":
		return append(columns, listColumn("Fetches from", (*member).Assignment))
	case "streams":
		return append(columns,
			textColumn("Process", func(m *member) string { return m.Process }),
			textColumn("Endpoint", func(m *member) string { return m.Endpoint }),
			listColumn("Active tasks", func(m *member) []string { return m.ActiveTasks }),
			listColumn("Standby tasks", func(m *member) []string { return m.StandbyTasks }), lag)
	}
	return append(columns, numberColumn("Partitions", func(m *member) int { return m.Count }), lag)
}

func groupPartitionColumns(protocol string) []column[*groupPartition] {
	committed, members := "Committed", "Member"
	if protocol == "share" {
		committed, members = "Start", "Members"
	}
	return []column[*groupPartition]{
		textColumn("Topic", func(p *groupPartition) string { return p.Topic }),
		numberColumn("Partition", func(p *groupPartition) int { return p.Index }),
		numberColumn(committed, func(p *groupPartition) ledger.Offset { return p.Committed }),
		numberColumn("End", func(p *groupPartition) ledger.Offset { return p.Head }),
		numberColumn("Lag", func(p *groupPartition) ledger.Offset { return p.Lag }),
		listColumn(members, func(p *groupPartition) []string { return p.Members }),
	}
}
