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

const (
	acksPerSecond = 1000
	// acksLeadIn is not measured: in it the clients connect, and the producer gets its id.
	acksLeadIn = time.Second
	// The warm-up is faster than a round, since a JVM compiles a method only after thousands of calls.
	acksWarmup, acksWarmupPerSecond = 4 * time.Second, 10 * acksPerSecond
)

// acks is the workload of a light, steady, idempotent producer that does not linger, and a consumer that follows it.
type acks struct {
	partitions  int32
	recordBytes int64
	length      time.Duration
}

// A putCounter is a system that knows how many PUTs its bucket has had.
type putCounter interface{ puts() int }

func (a acks) String() string {
	return fmt.Sprintf("%d keyed records of %s a second go to %d partitions with no linger, for %v a round",
		acksPerSecond, humanize.IBytes(uint64(a.recordBytes)), a.partitions, a.length)
}

func (acks) layout() layout {
	return layout{
		columns: []column{{"ack p50, ms", 2}, {"ack p99, ms", 2}, {"end to end p50, ms", 2}, {"end to end p99, ms", 2}, {"PUTs/s", 1}},
		notes:   "A record is timed from when the client is handed it.",
	}
}

func (a acks) prepare(ctx context.Context, addr string) error {
	_, _, err := a.transfer(ctx, addr, "warm-up", acksWarmupPerSecond, acksWarmup, func(context.Context) error { return nil })
	return err
}

func (a acks) run(ctx context.Context, sys system, topic string) (round, error) {
	var puts int
	countPuts := func(ctx context.Context) error {
		counter, ok := sys.(putCounter)
		if err := sleep(ctx, acksLeadIn); err != nil || !ok {
			return err
		}
		before := counter.puts()
		err := sleep(ctx, a.length)
		puts = counter.puts() - before
		return err
	}
	timings, arrivals, err := a.transfer(ctx, sys.addr(), topic, acksPerSecond, acksLeadIn+a.length, countPuts)
	if err != nil {
		return round{}, err
	}
	var acked, read []time.Duration
	for n := int(acksLeadIn * acksPerSecond / time.Second); n < len(timings); n++ {
		t := timings[n]
		acked, read = append(acked, t.acknowledged.Sub(t.sent)), append(read, arrivals[n].Sub(t.sent))
	}
	return round{figures: []float64{
		percentile(acked, 50), percentile(acked, 99), percentile(read, 50), percentile(read, 99), float64(puts) / a.length.Seconds(),
	}}, nil
}

// transfer sends records through a new topic while meanwhile runs, and says when each was sent and when it was read.
func (a acks) transfer(
	ctx context.Context, addr, topic string, perSecond int, length time.Duration, meanwhile func(context.Context) error,
) (timings []*timing, arrivals []time.Time, _ error) {
	if err := createTopic(ctx, addr, topic, a.partitions); err != nil {
		return nil, nil, fmt.Errorf("create the topic: %w", err)
	}
	client, err := newProducer(addr, topic, kgo.ProducerLinger(0))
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
