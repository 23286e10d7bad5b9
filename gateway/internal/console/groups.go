package console

import (
	"context"

	"github.com/silt/silt/internal/ledger"
)

// maxListedGroups bounds the groups that the list reads, and so can sort and filter.
const maxListedGroups = 10_000

type groupsPage struct {
	Table table[*groupRow]
	Total int // In the cluster. It is set only if the table has fewer.
}

var groupColumns = []column[*groupRow]{
	textColumn("Group", func(g *groupRow) string { return g.ID }),
	textColumn("State", func(g *groupRow) string { return g.State }),
	textColumn("Protocol", func(g *groupRow) string { return g.Protocol }),
	numberColumn("Members", func(g *groupRow) int { return g.Members }),
	numberColumn("Topics", func(g *groupRow) int { return g.Topics }),
	numberColumn("Lag", func(g *groupRow) ledger.Offset { return g.Lag }),
	plainColumn[*groupRow]("Trend"),
	plainColumn[*groupRow]("Outlook"),
}

// groups lists the groups, or shows one group if the query has an id. The id is in the query because a path cannot hold every id.
func (c *console) groups(ctx context.Context, r request) (page, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return page{}, err
	}
	if r.query.Has("id") {
		return c.group(ctx, r)
	}
	var body groupsPage
	ids, total, err := c.Store.Reports.GroupIDs(ctx, r.field("q"), maxListedGroups)
	if err != nil {
		return page{}, err
	}
	if total > len(ids) {
		body.Total = total
	}
	var rows []*groupRow
	if err := c.eachGroup(ctx, r, ids, func(g *storedGroup) { rows = append(rows, new(g.groupRow)) }); err != nil {
		return page{}, err
	}
	body.Table = newTable(r, listing{noun: "groups", order: "-lag"}, rows, groupColumns...)
	c.addOutlooks(ctx, body.Table.Rows)
	return page{template: "groups", Title: "Groups", Refresh: true, Body: body}, nil
}
