package console

import (
	"context"

	"github.com/silt/silt/metadata/reports"
	"github.com/silt/silt/metadata/snapshot"
)

// AWS's list prices in us-east-1, in dollars. S3 counts a GB as 2^30 bytes.
const (
	perGiBMonth     = 0.023
	perPut          = 0.005 / 1000
	perGet          = 0.0004 / 1000
	perCrossZoneGiB = 0.02

	gib          = 1 << 30
	monthSeconds = 30 * 24 * 3600
)

type holdingRow struct {
	reports.Holding
	Kind, Meaning string
}

type bucketPage struct {
	URL     string
	Rows    []holdingRow
	Stored  reports.Holding
	Billed  Billed
	Silent  int
	Archive snapshot.Progress
	Dollars struct{ Storage, Puts, Gets, CrossZone, Total float64 }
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
		URL: c.Bucket, Archive: archived, Stored: sum(held["fresh"], held["merged"], held["dead"]),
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
	billed, dollars := &body.Billed, &body.Dollars
	for _, g := range c.askGateways(ctx) {
		*billed = Billed{billed.Puts + g.Billed.Puts, billed.Gets + g.Billed.Gets, billed.CrossZoneBytes + g.Billed.CrossZoneBytes}
		if g.Silent {
			body.Silent++
		}
	}
	dollars.Storage, dollars.CrossZone = float64(body.Stored.Bytes)/gib*perGiBMonth, billed.CrossZoneBytes/gib*monthSeconds*perCrossZoneGiB
	dollars.Puts, dollars.Gets = billed.Puts*monthSeconds*perPut, billed.Gets*monthSeconds*perGet
	dollars.Total = dollars.Storage + dollars.Puts + dollars.Gets + dollars.CrossZone
	return page{template: "bucket", Title: "Bucket", Refresh: true, Body: body}, nil
}

func sum(holdings ...reports.Holding) (total reports.Holding) {
	for _, h := range holdings {
		total = reports.Holding{Segments: total.Segments + h.Segments, Bytes: total.Bytes + h.Bytes, LiveBytes: total.LiveBytes + h.LiveBytes}
	}
	return total
}
