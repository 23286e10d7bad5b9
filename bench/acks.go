package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/testkit/s3test"
)

const (
	acksPerSecond = 1000
	// acksLeadIn is not measured: in it the clients connect, and the producer gets its id.
	acksLeadIn = time.Second
	// The warm-up is faster than a round, since a JVM compiles a method only after thousands of calls.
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

func (acks) layout() layout {
	return layout{
		columns: []column{{"ack p50, ms", 2}, {"ack p99, ms", 2}, {"end to end p50, ms", 2}, {"end to end p99, ms", 2}, {"PUTs/s", 1}, {"GETs/s", 1}},
		notes:   "A record is timed from when the client is handed it.",
	}
}

func (a acks) prepare(ctx context.Context, sys system) error {
	_, _, err := a.transfer(ctx, sys.addr(), "warm-up", acksWarmupPerSecond, acksWarmup, func(context.Context) error { return nil })
	return err
}

func (a acks) run(ctx context.Context, sys system, topic string) (round, error) {
	var before, after map[s3test.Kind]int
	countRequests := func(ctx context.Context) error {
		if err := sleep(ctx, acksLeadIn); err != nil {
			return err
		}
		before = requests(sys)
		err := sleep(ctx, a.length)
		after = requests(sys)
		return err
	}
	timings, arrivals, err := a.transfer(ctx, sys.addr(), topic, acksPerSecond, acksLeadIn+a.length, countRequests)
	if err != nil {
		return round{}, err
	}
	var acked, read []time.Duration
	for n := int(acksLeadIn * acksPerSecond / time.Second); n < len(timings); n++ {
		t := timings[n]
		acked, read = append(acked, t.acknowledged.Sub(t.sent)), append(read, arrivals[n].Sub(t.sent))
	}
	perSecond := func(kind s3test.Kind) float64 { return float64(after[kind]-before[kind]) / a.length.Seconds() }
	return round{figures: []float64{
		percentile(acked, 50), percentile(acked, 99), percentile(read, 50), percentile(read, 99), perSecond(s3test.Put), perSecond(s3test.Get),
	}}, nil
}

// transfer sends records through a new topic while meanwhile runs, and says when each was sent and when it was read.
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
