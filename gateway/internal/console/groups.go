package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

// A groupRow is read from Postgres, so any gateway can show any group.
type groupRow struct {
	ID, Protocol, State string
	Coordinator         int32
	Members             []member
	Partitions          []groupPartition
	Topics              []string
	Lag                 ledger.Offset
}

type member struct {
	group.Owner
	Count int
	Lag   ledger.Offset
}

// A groupPartition is a partition of a topic that a group subscribes to, is assigned, or has offsets in.
type groupPartition struct {
	Topic                string
	Index                int32
	Committed, Head, Lag ledger.Offset     // Without an offset, Committed is negative and Lag counts from the log's start.
	Share                *sharestate.State // In a share group. Committed is then its start offset.
	Owner                *member
}

type groupsPage struct {
	Filter string
	Rows   []groupRow
	Pager  pager
}

// groups lists the groups, or shows one group if the query has an id. The id is in the query because a path cannot hold every id.
func (c *console) groups(ctx context.Context, r request) (page, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return page{}, err
	}
	if r.query.Has("id") {
		return c.group(ctx, r)
	}
	body := groupsPage{Filter: r.field("q"), Pager: r.pager("page")}
	ids, total, err := c.Store.Reports.GroupIDs(ctx, body.Filter, body.Pager.skipped(), pageRows)
	if err != nil {
		return page{}, err
	}
	body.Pager.Total = total
	for _, id := range ids {
		row, found, err := c.readGroup(ctx, r, id)
		if err != nil {
			return page{}, err
		}
		row.Partitions = nil
		if found {
			body.Rows = append(body.Rows, row)
		}
	}
	return page{template: "groups", Title: "Groups", Body: body}, nil
}

type groupPage struct {
	groupRow
	MemberPager, PartitionPager pager
}

func (c *console) group(ctx context.Context, r request) (page, error) {
	row, found, err := c.readGroup(ctx, r, r.query.Get("id"))
	if err != nil {
		return page{}, err
	}
	if !found {
		return page{}, notFound("There is no group %q.", row.ID)
	}
	body := groupPage{groupRow: row, MemberPager: r.pager("members"), PartitionPager: r.pager("page")}
	body.Members, body.Partitions = cut(&body.MemberPager, row.Members), cut(&body.PartitionPager, row.Partitions)
	return page{template: "group", Title: row.ID, Body: body}, nil
}

func (c *console) readGroup(ctx context.Context, r request, id string) (row groupRow, found bool, _ error) {
	row = groupRow{ID: id, State: "Unreadable", Coordinator: c.Routes().Coordinator(groups.SlotOf(id))}
	stored, found, err := c.Store.Groups.ByID(ctx, id)
	if err != nil || !found {
		return row, false, err
	}
	var subscribed []*journal.Topic
	if g, err := group.RestoreAt(id, stored.Generation, stored.Header, stored.Members); err == nil {
		row.Protocol, row.State = g.List().GroupType, g.List().GroupState
		subscribed = coordinator.SubscribedTopics(c.Store, g)
		for _, owner := range g.Owners(c.topicName) {
			row.Members = append(row.Members, member{Owner: owner})
		}
	}
	offsets, err := c.Store.Groups.Offsets(ctx, id, nil)
	if errors.Is(err, groups.ErrDamagedBlock) {
		row.State = "Unreadable"
		return row, true, nil
	} else if err != nil {
		return row, true, err
	}
	partitions := c.partitionsOf(subscribed, row.Members, offsets.Committed)
	if row.Protocol == "share" {
		if err := c.addShareProgress(ctx, &row, partitions); err != nil {
			return row, true, err
		}
	}
	return row, true, c.addLag(ctx, r, &row, partitions)
}

func (c *console) topicName(id [16]byte) string {
	if topic := c.Store.Topics.ByID(id); topic != nil {
		return topic.Name
	}
	return ""
}

// partitionsOf returns every partition of the topics that a group uses, with its owner and committed offset. It ignores
// assignments and offsets of partitions that do not exist.
func (c *console) partitionsOf(
	subscribed []*journal.Topic, members []member, offsets map[groups.TopicPartition]groups.CommittedOffset,
) map[ledger.Partition]*groupPartition {
	rows := map[ledger.Partition]*groupPartition{}
	include := func(topic *journal.Topic) {
		for i, p := range topic.Partitions {
			rows[p] = cmp.Or(rows[p], &groupPartition{Topic: topic.Name, Index: int32(i), Committed: ledger.NoOffset})
		}
	}
	at := func(topic *journal.Topic, index int32) *groupPartition {
		if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
			return &groupPartition{}
		}
		if rows[topic.Partitions[index]] == nil {
			include(topic)
		}
		return rows[topic.Partitions[index]]
	}
	for _, topic := range subscribed {
		include(topic)
	}
	for p, committed := range offsets {
		at(c.Store.Topics.ByID(p.Topic), p.Partition).Committed = committed.Offset
	}
	for i, m := range members {
		for name, indexes := range m.Partitions {
			for _, index := range indexes {
				at(c.Store.Topics.ByName(name), index).Owner = &members[i]
			}
		}
	}
	return rows
}

func (c *console) addLag(ctx context.Context, r request, row *groupRow, rows map[ledger.Partition]*groupPartition) error {
	partitions := slices.Collect(maps.Keys(rows))
	logs, err := c.logs(ctx, r, partitions)
	topics := map[string]bool{}
	for i, log := range logs {
		p := rows[partitions[i]]
		p.Head, p.Lag = log.Head, ledger.Distance(log.Start, log.Head)
		if p.Share != nil {
			p.Lag = p.Share.Lag(log)
		} else if p.Committed >= 0 {
			p.Lag = ledger.Distance(p.Committed, p.Head)
		}
		if p.Owner != nil {
			p.Owner.Count, p.Owner.Lag = p.Owner.Count+1, p.Owner.Lag+p.Lag
		}
		row.Partitions, row.Lag, topics[p.Topic] = append(row.Partitions, *p), row.Lag+p.Lag, true
	}
	row.Topics = slices.Sorted(maps.Keys(topics))
	slices.SortFunc(row.Partitions, func(a, b groupPartition) int {
		return cmp.Or(cmp.Compare(b.Lag, a.Lag), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return err
}
