package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

// growth is the workload of several producers that each write an equal share of the records, while other connections each send one
// request.
type growth struct {
	records                load.Records
	partitions             int32
	producers, connections int
}

// tenfoldContest shows how the cost grows with ten times the work. Every row after the first has ten times the data. The last three
// also have ten times the partitions, producers or connections, so that the data for each of those stays the same.
func tenfoldContest(f Flags) contest {
	base := growth{records: f.records(128 * mib), partitions: 100, producers: 10, connections: 1000}
	times := func(variant string, change func(*growth)) entrant {
		larger := base
		larger.records.Count *= 10
		change(&larger)
		return oneMerging.doing("10 × "+variant, larger)
	}
	// Compare the second row with the first, and the later rows with the second. Those have the same data as the second, so the cost
	// of the data does not hide the cost of what else grew.
	ratios := func(results []report.Result) [][]string {
		return append(report.OthersOverFirst(results[:2]), report.OthersOverFirst(results[1:])...)
	}
	return contest{workload: base, warmups: 1, ratios: ratios, entrants: []entrant{
		oneMerging,
		times("data", func(*growth) {}),
		times("data and partitions", func(g *growth) { g.partitions *= 10 }),
		times("data and producers", func(g *growth) { g.producers *= 10 }),
		times("data and connections", func(g *growth) { g.connections *= 10 }),
	}}
}

func (g growth) String() string {
	return fmt.Sprintf("In the first row %d producers write %s to %d partitions, while %d connections are opened and used",
		g.producers, humanize.IBytes(uint64(g.records.Bytes())), g.partitions, g.connections)
}

func (growth) layout() report.Layout {
	return report.Layout{Columns: []report.Column{{Title: "seconds", Decimals: 2}, {Title: "CPU seconds", Decimals: 2}, {Title: "peak memory, MiB", Decimals: 0}}, Notes: chargeNote}
}

func (growth) prepare(context.Context, rig.System) error { return nil }

func (g growth) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	return inNewTopic(ctx, sys, topic, g.partitions, func(time.Duration) (report.Round, error) {
		r, elapsed, err := meteredUntilIdle(ctx, sys, func() error { return g.write(ctx, sys.Addr(), topic) },
			func(c rig.Cost) []float64 { return []float64{c.CPUSeconds, c.PeakMiB} })
		r.Figures = append([]float64{elapsed.Seconds()}, r.Figures...)
		return r, err
	})
}

func (g growth) write(ctx context.Context, addr, topic string) error {
	others := newCrowd(ctx, addr)
	defer others.leave()
	var working errgroup.Group
	working.Go(func() error { return others.idle(g.connections) })
	var client *kgo.Client
	share := g.records.Count / int64(g.producers)
	for range g.producers {
		producer, err := newProducer(addr, topic, kgo.MaxBufferedBytes(4*mib))
		if err != nil {
			return err
		}
		defer producer.Close()
		client = producer
		working.Go(func() error { return produceAll(ctx, producer, share, g.records.Record) })
	}
	if err := working.Wait(); err != nil {
		return err
	}
	return load.CheckLength(ctx, client, topic, share*int64(g.producers))
}
