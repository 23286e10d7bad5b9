package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/testkit/s3test"
)

// behind is the workload of a consumer whose records have left the gateways' memory, and are not merged.
type behind struct{ backlog stream }

func behindContest(f Flags) contest {
	reading := func(variant string, gateways int, partitions int32) entrant {
		c := rig.FleetConfig{Size: gateways, SlowBucket: true, CompactEvery: 10 * time.Minute}
		return siltAs("", c).doing(variant, behind{stream{partitions: partitions, records: f.records(gib / 2)}})
	}
	entrants := []entrant{
		reading("4,000 partitions", 1, 4000), reading("16 partitions", 1, 16), reading("3 gateways, 16 partitions", rig.Nodes, 16),
	}
	return contest{workload: entrants[0].workload, entrants: entrants}
}

func (b behind) String() string {
	return fmt.Sprintf("A consumer reads %s of keyed records from the slow bucket, before any merge", humanize.IBytes(uint64(b.backlog.records.Bytes())))
}

func (behind) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "MiB/s", Decimals: 0}, {Title: "GETs per GiB", Decimals: 0}, {Title: "CPU s/GiB", Decimals: 2}},
		Notes:   "Each round has new gateways, so nothing is cached. GETs are counted at the bucket, retries and hedges included.",
	}
}

func (b behind) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), backlogTopic, b.backlog.partitions); err != nil {
		return err
	}
	if err := b.backlog.transfer(ctx, sys.Addr(), backlogTopic, false); err != nil {
		return err
	}
	return rig.Sleep(ctx, freshAge)
}

func (b behind) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	fleet := sys.(*rig.Fleet)
	if err := fleet.DiscardGateways(); err != nil {
		return report.Round{}, err
	}
	if err := fleet.Fill(ctx); err != nil {
		return report.Round{}, err
	}
	gibs, before := float64(b.backlog.records.Bytes())/gib, rig.Requests(sys)[s3test.Get]
	var elapsed time.Duration
	r, err := metered(sys, func() error {
		defer func(began time.Time) { elapsed = time.Since(began) }(time.Now())
		return b.backlog.consume(ctx, sys.Addr(), backlogTopic, func(int64) {})
	}, func(c rig.Cost) []float64 { return []float64{c.CPUSeconds / gibs} })
	gets := rig.Requests(sys)[s3test.Get] - before
	r.Figures = append([]float64{gibs * gib / mib / elapsed.Seconds(), float64(gets) / gibs}, r.Figures...)
	return r, err
}
