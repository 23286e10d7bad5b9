package console

import (
	"context"
	"time"

	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/metadata/reports"
	"github.com/silt/silt/metadata/snapshot"
)

// youth is about how long the requests that a gateway makes as it starts weigh on its mean rates.
const youth = 5 * time.Minute

type holdingRow struct {
	reports.Holding
	Kind, Meaning string
}

type bucketPage struct {
	URL     string
	Rows    []holdingRow
	Stored  reports.Holding
	Billed  price.Rates
	Silent  int
	Young   bool // A gateway has only just started.
	Archive snapshot.Progress
	Dollars price.Bill
}

func (c *console) bucket(ctx context.Context, _ request) (page, error) {
	held, err := c.Store.Reports.Holdings(ctx)
	if err != nil {
		return page{}, err
	}
	archived, err := c.Store.Snapshots.Progress(ctx)
	if err != nil {
		return page{}, err
	}
	body := bucketPage{
		URL: c.Location.String(), Archive: archived, Stored: sum(held["fresh"], held["merged"], held["dead"]),
		Rows: []holdingRow{
			{sum(held["open"], held["sealed"]), "spooled", "on the gateways' disks, not yet in the bucket; an open one has no size yet"},
			{held["fresh"], "fresh", "as the gateways wrote them; the compactor merges those with small slices"},
			{held["merged"], "merged", "in long runs of one partition"},
			{held["dead"], "dead", "unused, and deleted after the grace period"},
		},
	}
	if lost := held["abandoned"]; lost.Segments > 0 {
		body.Rows = append(body.Rows, holdingRow{lost, "abandoned", "given up by an operator"})
	}
	for _, g := range c.askGateways(ctx) {
		body.Billed.Add(g.Billed)
		if g.Silent {
			body.Silent++
		} else if g.Uptime < youth {
			body.Young = true
		}
	}
	body.Dollars = price.Month(body.Stored.Bytes, body.Billed)
	return page{template: "bucket", Title: "Bucket", Refresh: true, Body: body}, nil
}

func sum(holdings ...reports.Holding) (total reports.Holding) {
	for _, h := range holdings {
		total = reports.Holding{Segments: total.Segments + h.Segments, Bytes: total.Bytes + h.Bytes, LiveBytes: total.LiveBytes + h.LiveBytes}
	}
	return total
}
