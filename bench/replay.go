package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
)

// rereading is the workload of a consumer that reads a merged topic from its start, beside a light producer.
type rereading struct{ backlog stream }

func (w rereading) String() string {
	return fmt.Sprintf("A consumer replays %s of merged records in %d partitions from three gateways with spools, while a producer sends them %d a second",
		humanize.IBytes(uint64(w.backlog.records.Bytes())), w.backlog.partitions, acksPerSecond)
}

func (rereading) layout() layout {
	return layout{
		columns: []column{{"replay, MiB/s", 0}, {"the producer's p99 alone, ms", 1}, {"during the replay, ms", 1}},
		notes:   "MinIO and the model of S3's delays run on the same cores.",
	}
}

func (w rereading) prepare(ctx context.Context, sys system) error {
	for _, topic := range []string{backlogTopic, pacedTopic} {
		if err := createTopic(ctx, sys.addr(), topic, w.backlog.partitions); err != nil {
			return err
		}
	}
	if err := w.backlog.transfer(ctx, sys.addr(), backlogTopic, false); err != nil {
		return err
	}
	return sys.settle(ctx)
}

// run finds little of the last round in the caches, which hold the end of a topic that is far larger.
func (w rereading) run(ctx context.Context, sys system, _ string) (round, error) {
	client, err := newProducer(sys.addr(), pacedTopic, kgo.ProducerLinger(0))
	if err != nil {
		return round{}, err
	}
	defer client.Close()
	var replaying time.Duration
	var p99 []float64
	for _, phase := range []func(context.Context) error{
		func(ctx context.Context) error { return sleep(ctx, pacedWarmup) },
		func(ctx context.Context) error { return sleep(ctx, 2*pacedWarmup) },
		func(ctx context.Context) error {
			defer func(began time.Time) { replaying = time.Since(began) }(time.Now())
			return w.backlog.consume(ctx, sys.addr(), backlogTopic, func(int64) {})
		},
	} {
		times, err := pace{w.backlog.records, acksPerSecond}.timeDuring(ctx, client, phase)
		if err != nil {
			return round{}, err
		}
		p99 = append(p99, percentile(times, 99))
	}
	return round{figures: []float64{float64(w.backlog.records.Bytes()) / mib / replaying.Seconds(), p99[1], p99[2]}}, nil
}
