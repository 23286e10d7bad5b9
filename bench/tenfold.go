package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load"
)

// growth is the workload of producers that share some records, beside connections that each ask one question.
type growth struct {
	records                load.Records
	partitions             int32
	producers, connections int
}

// tenfoldContest keeps the data of each partition, producer or connection the same, so every row is ten times the work.
func tenfoldContest(f flags) contest {
	base := growth{records: f.records(128 * mib), partitions: 100, producers: 10, connections: 1000}
	times := func(variant string, change func(*growth)) entrant {
		larger := base
		larger.records.Count *= 10
		change(&larger)
		return oneMerging.doing("10 × "+variant, larger)
	}
	// Beside the same data, the cost of the other dimension is not hidden by that of the data.
	ratios := func(results []result) [][]string {
		return append(othersOverFirst(results[:2]), othersOverFirst(results[1:])...)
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

func (growth) layout() layout {
	return layout{columns: []column{{"seconds", 2}, {"CPU seconds", 2}, {"peak memory, MiB", 0}}, notes: chargeNote}
}

func (growth) prepare(context.Context, system) error { return nil }

func (g growth) run(ctx context.Context, sys system, topic string) (round, error) {
	return inNewTopic(ctx, sys, topic, g.partitions, func(time.Duration) (round, error) {
		r, elapsed, err := meteredUntilSettled(ctx, sys, func() error { return g.write(ctx, sys.addr(), topic) },
			func(c cost) []float64 { return []float64{c.cpuSeconds, c.peakMiB} })
		r.figures = append([]float64{elapsed.Seconds()}, r.figures...)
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
