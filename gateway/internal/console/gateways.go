package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/metadata/leases"
)

const statusTimeout = time.Second

// A Status is what a gateway says of itself. It passes between gateways as JSON, so its fields must not be renamed.
type Status struct {
	Uptime      time.Duration
	Load        float64
	Connections int
	SpoolBytes  int64
	Traffic     []Traffic   // For each of the last seconds, oldest first.
	Billed      price.Rates // Averaged since the gateway started.
}

type gatewayRow struct {
	leases.Lease
	Status
	Silent bool
	Share  float64 // The fraction of the shards that it leads, for clients that name no zone.
	Chart  chart
}

// State says whether the gateway takes new work.
func (g *gatewayRow) State() string {
	switch {
	case g.Silent:
		return "not answering"
	case g.Draining:
		return "draining"
	}
	return "serving"
}

var gatewayColumns = []column[*gatewayRow]{
	numberColumn("Gateway", func(g *gatewayRow) int32 { return g.NodeID }).
		searched(func(g *gatewayRow) string { return fmt.Sprint(g.NodeID, " ", g.Zone) }),
	listColumn("Address", func(g *gatewayRow) []string { return g.Addresses }),
	textColumn("State", (*gatewayRow).State),
	numberColumn("Up for", func(g *gatewayRow) time.Duration { return g.Uptime }),
	numberColumn("Routes", func(g *gatewayRow) float64 { return g.Share }),
	numberColumn("Load", func(g *gatewayRow) float64 { return g.Load }),
	numberColumn("Connections", func(g *gatewayRow) int { return g.Connections }),
	numberColumn("Spool", func(g *gatewayRow) int64 { return g.SpoolBytes }),
	numberColumn("Produced", func(g *gatewayRow) float64 { return g.Chart.Now().In }),
	numberColumn("Fetched", func(g *gatewayRow) float64 { return g.Chart.Now().Out }),
	plainColumn[*gatewayRow]("Traffic"),
}

type zone struct {
	Name     string
	Gateways []*gatewayRow
	Chart    chart
}

type gatewaysPage struct {
	Chart              chart
	Zones              []*zone
	Table              table[*gatewayRow]
	Topics, Partitions int
	Ways               []way // Only while there are no topics.
}

// gateways builds the front page. It does not use Postgres, so that it still works during an outage of Postgres.
func (c *console) gateways(ctx context.Context, r request) (page, error) {
	rows, topics := c.askGateways(ctx), c.visibleTopics()
	body := gatewaysPage{Topics: len(topics)}
	if len(topics) == 0 {
		body.Ways = c.ways(r)
	}
	for _, t := range topics {
		body.Partitions += len(t.Partitions)
	}
	slices.SortStableFunc(rows, func(a, b *gatewayRow) int { return cmp.Compare(a.Zone, b.Zone) })
	byZone := map[string]*zone{}
	for _, row := range rows {
		if byZone[row.Zone] == nil {
			byZone[row.Zone] = &zone{Name: row.Zone}
		}
		row.Chart.add(row.Traffic)
		byZone[row.Zone].Chart.add(row.Traffic)
		body.Chart.add(row.Traffic)
	}
	// Gateways stay under their zone, and a zone comes where its first gateway does.
	body.Table = newTable(r, listing{noun: "gateways"}, rows, gatewayColumns...)
	for _, row := range body.Table.Rows {
		z := byZone[row.Zone]
		if z.Gateways == nil {
			body.Zones = append(body.Zones, z)
		}
		z.Gateways = append(z.Gateways, row)
	}
	return page{template: "gateways", Title: "Overview", Refresh: true, Body: body}, nil
}

func (c *console) askGateways(ctx context.Context) []*gatewayRow {
	ctx, cancel := peerContext(ctx)
	defer cancel()
	routes := c.Routes()
	shares := map[int32]float64{}
	for shard := range ledger.Shard(ledger.Shards) {
		shares[routes.Leader(shard)] += 1.0 / ledger.Shards
	}
	rows := make([]*gatewayRow, len(routes.Gateways))
	var calls sync.WaitGroup
	for i, g := range routes.Gateways {
		calls.Go(func() {
			status, err := c.StatusOf(ctx, g)
			rows[i] = &gatewayRow{Lease: g, Status: status, Silent: err != nil, Share: shares[g.NodeID]}
		})
	}
	calls.Wait()
	return rows
}

// peerContext bounds a page's calls to other gateways. It ends slow calls by cancelling them, not by a deadline. The peer client marks
// a gateway as silent when a call to it times out, and a visit to a page must not cause that.
func peerContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	timer := time.AfterFunc(statusTimeout, cancel)
	return ctx, func() { timer.Stop(); cancel() }
}
