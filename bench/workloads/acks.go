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
	"github.com/silt/silt/internal/testkit/s3test"
)

const (
	acksPerSecond = 1000
	// acksLeadIn is the start of a round, which is not measured. During it the clients connect, and the producer gets its id.
	acksLeadIn = time.Second
	// The warm-up sends faster than a round does, since a JVM compiles a method only after thousands of calls.
	acksWarmup, acksWarmupPerSecond = 4 * time.Second, 10 * acksPerSecond
)

// acks is the workload of a light, steady, idempotent producer and a consumer that follows it.
type acks struct {
	partitions  int32
	recordBytes int64
	length      time.Duration
	linger      time.Duration
}

func (a acks) String() string {
	return fmt.Sprintf("%d keyed records of %s a second go to %d partitions with a linger of %v, for %v a round",
		acksPerSecond, humanize.IBytes(uint64(a.recordBytes)), a.partitions, a.linger, a.length)
}

func (acks) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "ack p50, ms", Decimals: 2}, {Title: "ack p99, ms", Decimals: 2}, {Title: "end to end p50, ms", Decimals: 2}, {Title: "end to end p99, ms", Decimals: 2}, {Title: "PUTs/s", Decimals: 1}, {Title: "GETs/s", Decimals: 1}},
		Notes:   "A record is timed from when the client is handed it.",
	}
}

func (a acks) prepare(ctx context.Context, sys rig.System) error {
	_, _, err := a.transfer(ctx, sys.Addr(), "warm-up", acksWarmupPerSecond, acksWarmup, func(context.Context) error { return nil })
	return err
}

func (a acks) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	var before, after map[s3test.Kind]int
	countRequests := func(ctx context.Context) error {
		if err := rig.Sleep(ctx, acksLeadIn); err != nil {
			return err
		}
		before = rig.Requests(sys)
		err := rig.Sleep(ctx, a.length)
		after = rig.Requests(sys)
		return err
	}
	timings, arrivals, err := a.transfer(ctx, sys.Addr(), topic, acksPerSecond, acksLeadIn+a.length, countRequests)
	if err != nil {
		return report.Round{}, err
	}
	var acked, read []time.Duration
	for n := int(acksLeadIn * acksPerSecond / time.Second); n < len(timings); n++ {
		t := timings[n]
		acked, read = append(acked, t.acknowledged.Sub(t.sent)), append(read, arrivals[n].Sub(t.sent))
	}
	perSecond := func(kind s3test.Kind) float64 { return float64(after[kind]-before[kind]) / a.length.Seconds() }
	return report.Round{Figures: []float64{
		percentile(acked, 50), percentile(acked, 99), percentile(read, 50), percentile(read, 99), perSecond(s3test.Put), perSecond(s3test.Get),
	}}, nil
}

// transfer sends records through a new topic, and runs meanwhile at the same time. It returns each record's timing, and when it was
// read.
func (a acks) transfer(
	ctx context.Context, addr, topic string, perSecond int, length time.Duration, meanwhile func(context.Context) error,
) (timings []*timing, arrivals []time.Time, _ error) {
	if err := createTopic(ctx, addr, topic, a.partitions); err != nil {
		return nil, nil, fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(addr, topic, kgo.ProducerLinger(a.linger))
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()

	s := stream{partitions: a.partitions, records: load.NewRecords(length.Milliseconds()*int64(perSecond)/1000, a.recordBytes)}
	arrivals = make([]time.Time, s.records.Count)
	timings, err = pace{s.records, perSecond}.sendDuring(ctx, client, func(ctx context.Context) error {
		g, ctx := errgroup.WithContext(ctx)
		g.Go(func() error { return meanwhile(ctx) })
		g.Go(func() error { return s.consume(ctx, addr, topic, func(n int64) { arrivals[n] = time.Now() }) })
		return g.Wait()
	})
	return timings, arrivals, err
}
