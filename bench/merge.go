package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

const backlogTopic = "backlog"

// merge is the trial of a compactor that finds a backlog, and of a reader that comes after it.
type merge struct{ backlog stream }

func (m merge) String() string {
	return fmt.Sprintf("One core merges a backlog of %s in %d partitions, and then one partition is replayed",
		humanize.IBytes(uint64(m.backlog.records.Bytes())), m.backlog.partitions)
}

func (merge) layout() layout {
	return layout{
		columns: []column{
			{"gateway: MiB/s ingested", 0},
			{"gateway: MiB per CPU second", 0},
			{"compactor: MiB/s merged", 0},
			{"compactor: MiB per CPU second", 0},
			{"merged / ingested, by the clock", 2},
			{"merged / ingested, per CPU second", 2},
			{"compactor: peak memory, MiB", 0},
			{"bytes written / bytes ingested", 2},
			{"slices per GiB", 0},
			{"slices / (300 per GiB + 20 per partition)", 2},
			{"replay: GETs per GiB", 0},
		},
		notes: "Bytes are those of batches, and CPU time is without Postgres's.",
	}
}

func (m merge) run(ctx context.Context, r *rig) ([]float64, error) {
	gateway, err := startMeter(component{"gateway", r.gateway.PID()})
	if err != nil {
		return nil, err
	}
	ingesting, err := r.ingest(ctx, m.backlog, backlogTopic)
	if err != nil {
		return nil, err
	}
	ingest, err := gateway.read()
	if err != nil {
		return nil, err
	}

	began := time.Now()
	if err := r.startCompactor(ctx); err != nil {
		return nil, err
	}
	if err := r.until(ctx, allMerged, m.backlog.records.Count); err != nil {
		return nil, err
	}
	merging := time.Since(began)
	e, err := r.effort(ctx)
	if err != nil {
		return nil, err
	}
	i, err := r.index(ctx)
	if err != nil {
		return nil, err
	}
	gets, err := m.getsPerGiB(ctx, r, i.bytes/float64(m.backlog.records.Count))
	mibs, gibs := i.bytes/mib, i.bytes/gib
	return []float64{
		mibs / ingesting.Seconds(), mibs / ingest.cpuSeconds, mibs / merging.Seconds(), mibs / e.cpuSeconds,
		ingesting.Seconds() / merging.Seconds(), ingest.cpuSeconds / e.cpuSeconds,
		e.peakMiB, (e.put + i.bytesToMove) / i.bytes,
		i.rows / gibs, i.rows / (300*gibs + 20*float64(m.backlog.partitions)), gets,
	}, err
}

// getsPerGiB replays the longest partition through a new gateway, and checks every record.
func (m merge) getsPerGiB(ctx context.Context, r *rig, bytesPerRecord float64) (float64, error) {
	if err := r.replaceGateway(ctx); err != nil {
		return 0, err
	}
	longest, err := longestPartition(ctx, r.addr(), backlogTopic)
	if err != nil {
		return 0, err
	}
	const gets = `silt_bucket_requests_total{op="get"`
	var before, after float64
	if err := r.gateway.Scrape(ctx, map[string]*float64{gets: &before}); err != nil {
		return 0, err
	}
	c := load.NewChecker(m.backlog.records)
	if err := replay(ctx, r.addr(), backlogTopic, longest.Partition, longest.Offset, c.Check); err != nil {
		return 0, err
	}
	if c.Read != longest.Offset {
		return 0, fmt.Errorf("partition %d gave %d of its %d records", longest.Partition, c.Read, longest.Offset)
	}
	err = r.gateway.Scrape(ctx, map[string]*float64{gets: &after})
	return (after - before) / (float64(longest.Offset) * bytesPerRecord / gib), err
}

func longestPartition(ctx context.Context, addr, topic string) (longest kadm.ListedOffset, _ error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	if err != nil {
		return longest, err
	}
	defer admin.Close()
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return longest, fmt.Errorf("list the end offsets: %w", err)
	}
	for _, end := range ends[topic] {
		if end.Offset > longest.Offset {
			longest = end
		}
	}
	return longest, ends.Error()
}
