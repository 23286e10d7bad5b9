package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

// rereading is the workload of a consumer that reads a merged topic from its start, beside a light producer.
type rereading struct{ backlog stream }

func (w rereading) String() string {
	return fmt.Sprintf("A consumer replays %s of merged records in %d partitions from three gateways with spools, while a producer sends them %d a second",
		humanize.IBytes(uint64(w.backlog.records.Bytes())), w.backlog.partitions, acksPerSecond)
}

func (rereading) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "replay, MiB/s", Decimals: 0}, {Title: "the producer's p99 alone, ms", Decimals: 1}, {Title: "during the replay, ms", Decimals: 1}},
		Notes:   "MinIO and the model of S3's delays run on the same cores.",
	}
}

func (w rereading) prepare(ctx context.Context, sys rig.System) error {
	for _, topic := range []string{backlogTopic, pacedTopic} {
		if err := createTopic(ctx, sys.Addr(), topic, w.backlog.partitions); err != nil {
			return err
		}
	}
	if err := w.backlog.transfer(ctx, sys.Addr(), backlogTopic, false); err != nil {
		return err
	}
	return sys.AwaitIdle(ctx)
}

// run replays the same topic in every round. The caches help little: they hold only its end, and the topic is far larger than they
// are.
func (w rereading) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	client, err := newProducer(sys.Addr(), pacedTopic, kgo.ProducerLinger(0))
	if err != nil {
		return report.Round{}, err
	}
	defer client.Close()
	var replaying time.Duration
	var p99 []float64
	for _, phase := range []func(context.Context) error{
		func(ctx context.Context) error { return rig.Sleep(ctx, pacedWarmup) },
		func(ctx context.Context) error { return rig.Sleep(ctx, 2*pacedWarmup) },
		func(ctx context.Context) error {
			defer func(began time.Time) { replaying = time.Since(began) }(time.Now())
			return w.backlog.consume(ctx, sys.Addr(), backlogTopic, func(int64) {})
		},
	} {
		times, err := pace{w.backlog.records, acksPerSecond}.timeDuring(ctx, client, phase)
		if err != nil {
			return report.Round{}, err
		}
		p99 = append(p99, percentile(times, 99))
	}
	return report.Round{Figures: []float64{float64(w.backlog.records.Bytes()) / mib / replaying.Seconds(), p99[1], p99[2]}}, nil
}
