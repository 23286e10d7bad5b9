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
	return fmt.Sprintf("One core merges a backlog of %s in %d partitions, and then a quarter of them are replayed one at a time, and the whole topic at once",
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
			{Title: "bytes sent to the bucket / bytes ingested, with the gateway's", Decimals: 2},
			{Title: "slices per GiB", Decimals: 0},
			{Title: "slices / (300 per GiB + 20 per partition)", Decimals: 2},
			{Title: "replay of one partition: GETs per GiB", Decimals: 0},
			{Title: "replay of one partition: MiB/s", Decimals: 0},
			{Title: "replay of the topic: GETs per GiB", Decimals: 0},
			{Title: "replay of the topic: MiB/s", Decimals: 0},
		},
		Notes: "Bytes are those of batches, and CPU time is without Postgres's. " +
			"Each replay has a new gateway, which reads a folder past the page cache. Hedges count as GETs.",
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
	var gatewayPut float64
	if err := cl.Gateway.Scrape(ctx, map[string]*float64{`silt_bucket_bytes_total{op="put"}`: &gatewayPut}); err != nil {
		return nil, err
	}
	if err := rig.Sleep(ctx, freshAge-merging); err != nil {
		return nil, err
	}
	replays, err := m.replays(ctx, cl, i.Bytes)
	mibs, gibs := i.Bytes/mib, i.Bytes/gib
	return append([]float64{
		mibs / ingesting.Seconds(), mibs / ingest.CPUSeconds, mibs / merging.Seconds(), mibs / e.CPUSeconds,
		ingesting.Seconds() / merging.Seconds(), ingest.CPUSeconds / e.CPUSeconds,
		e.PeakMiB, (e.Put + i.BytesToMove) / i.Bytes, (gatewayPut + e.Put + i.BytesToMove) / i.Bytes,
		i.Rows / gibs, i.Rows / (300*gibs + 20*float64(m.backlog.partitions)),
	}, replays...), err
}

// replays reads some partitions one after another, and then the whole topic, which has so many bytes. It checks every record.
func (m merge) replays(ctx context.Context, cl *rig.Cluster, bytes float64) ([]float64, error) {
	ends, err := endOffsets(ctx, cl.Addr(), backlogTopic)
	if err != nil {
		return nil, err
	}
	ends = ends[:(len(ends)+3)/4]
	var records int64
	for _, end := range ends {
		records += end.Offset
	}
	one, err := costOfReplay(ctx, cl, bytes*float64(records)/float64(m.backlog.records.Count), func() error {
		for _, end := range ends {
			c := load.NewChecker(m.backlog.records)
			if err := replay(ctx, cl.Addr(), backlogTopic, end.Partition, end.Offset, c.Check); err != nil {
				return err
			}
			if c.Read != end.Offset {
				return fmt.Errorf("partition %d gave %d of its %d records", end.Partition, c.Read, end.Offset)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	all, err := costOfReplay(ctx, cl, bytes, func() error { return m.backlog.consume(ctx, cl.Addr(), backlogTopic, func(int64) {}) })
	return append(one, all...), err
}

// costOfReplay starts a new gateway, has read take so many bytes from it, and returns the GETs per GiB and the MiB/s.
func costOfReplay(ctx context.Context, cl *rig.Cluster, bytes float64, read func() error) ([]float64, error) {
	if err := cl.ReplaceGateway(ctx); err != nil {
		return nil, err
	}
	before, err := cl.Gets(ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := read(); err != nil {
		return nil, err
	}
	elapsed := time.Since(began)
	after, err := cl.Gets(ctx)
	return []float64{(after - before) / (bytes / gib), bytes / mib / elapsed.Seconds()}, err
}
