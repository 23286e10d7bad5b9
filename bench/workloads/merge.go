package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const backlogTopic = "backlog"

// merge is the trial of a compactor that finds a backlog, and of a reader that comes after it.
type merge struct{ backlog stream }

func (m merge) String() string {
	return fmt.Sprintf("One core merges a backlog of %s in %d partitions, and then one partition is replayed",
		humanize.IBytes(uint64(m.backlog.records.Bytes())), m.backlog.partitions)
}

func (merge) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "gateway: MiB/s ingested", Decimals: 0},
			{Title: "gateway: MiB per CPU second", Decimals: 0},
			{Title: "compactor: MiB/s merged", Decimals: 0},
			{Title: "compactor: MiB per CPU second", Decimals: 0},
			{Title: "merged / ingested, by the clock", Decimals: 2},
			{Title: "merged / ingested, per CPU second", Decimals: 2},
			{Title: "compactor: peak memory, MiB", Decimals: 0},
			{Title: "bytes written / bytes ingested", Decimals: 2},
			{Title: "slices per GiB", Decimals: 0},
			{Title: "slices / (300 per GiB + 20 per partition)", Decimals: 2},
			{Title: "replay: GETs per GiB", Decimals: 0},
		},
		Notes: "Bytes are those of batches, and CPU time is without Postgres's.",
	}
}

func (m merge) run(ctx context.Context, cl *rig.Cluster) ([]float64, error) {
	gateway, err := rig.StartMeter(rig.Component{Name: "gateway", PID: cl.Gateway.PID()})
	if err != nil {
		return nil, err
	}
	ingesting, err := m.backlog.ingest(ctx, cl, backlogTopic)
	if err != nil {
		return nil, err
	}
	ingest, err := gateway.Read()
	if err != nil {
		return nil, err
	}

	began := time.Now()
	if err := cl.StartCompactor(ctx); err != nil {
		return nil, err
	}
	if err := cl.Until(ctx, rig.AllMerged, m.backlog.records.Count); err != nil {
		return nil, err
	}
	merging := time.Since(began)
	e, err := cl.Effort(ctx)
	if err != nil {
		return nil, err
	}
	i, err := cl.Index(ctx)
	if err != nil {
		return nil, err
	}
	gets, err := m.getsPerGiB(ctx, cl, i.Bytes/float64(m.backlog.records.Count))
	mibs, gibs := i.Bytes/mib, i.Bytes/gib
	return []float64{
		mibs / ingesting.Seconds(), mibs / ingest.CPUSeconds, mibs / merging.Seconds(), mibs / e.CPUSeconds,
		ingesting.Seconds() / merging.Seconds(), ingest.CPUSeconds / e.CPUSeconds,
		e.PeakMiB, (e.Put + i.BytesToMove) / i.Bytes,
		i.Rows / gibs, i.Rows / (300*gibs + 20*float64(m.backlog.partitions)), gets,
	}, err
}

// getsPerGiB replays the longest partition through a new gateway, and checks every record.
func (m merge) getsPerGiB(ctx context.Context, cl *rig.Cluster, bytesPerRecord float64) (float64, error) {
	if err := cl.ReplaceGateway(ctx); err != nil {
		return 0, err
	}
	longest, err := longestPartition(ctx, cl.Addr(), backlogTopic)
	if err != nil {
		return 0, err
	}
	const gets = `silt_bucket_requests_total{op="get"`
	var before, after float64
	if err := cl.Gateway.Scrape(ctx, map[string]*float64{gets: &before}); err != nil {
		return 0, err
	}
	c := load.NewChecker(m.backlog.records)
	if err := replay(ctx, cl.Addr(), backlogTopic, longest.Partition, longest.Offset, c.Check); err != nil {
		return 0, err
	}
	if c.Read != longest.Offset {
		return 0, fmt.Errorf("partition %d gave %d of its %d records", longest.Partition, c.Read, longest.Offset)
	}
	err = cl.Gateway.Scrape(ctx, map[string]*float64{gets: &after})
	return (after - before) / (float64(longest.Offset) * bytesPerRecord / gib), err
}
