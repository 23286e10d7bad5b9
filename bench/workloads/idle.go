package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const (
	idleTopic = "idle"
	idleTime  = 15 * time.Second
	// idleCompactor is the compactor's interval. With it, the compactor does in one round what by default takes four minutes.
	idleCompactor = 2 * time.Second
	javaFetchWait = 500 * time.Millisecond
)

// idle is the workload in which nothing is written. Its consumers, if it has any, wait at the end of their partitions.
type idle struct {
	partitions int32
	consumers  int
	clients    []*kgo.Client
}

func idleContest() contest {
	gateway := siltAs("", rig.FleetConfig{Size: 1, CompactEvery: idleCompactor})
	return contest{workload: &idle{}, warmups: 1, parts: true, entrants: []entrant{
		gateway.doing("1 partition", &idle{partitions: 1}),
		gateway.doing("100,000 partitions", &idle{partitions: 100_000}),
		gateway.doing("1,000 consumers", &idle{partitions: 1000, consumers: 1000}),
		oneBroker.doing("1,000 consumers", &idle{partitions: 1000, consumers: 1000}),
	}}
}

func (*idle) String() string {
	return fmt.Sprintf("Nothing is written for %v to partitions that have a record each. A consumer has one of them, and its fetches wait %v",
		idleTime, javaFetchWait)
}

func (*idle) layout() report.Layout {
	return report.Layout{
		Columns: idleColumns,
		Notes:   fmt.Sprintf("The compactor's interval is %v, so it looks at the partitions 15 times as often as by default.", idleCompactor),
	}
}

func (w *idle) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), idleTopic, w.partitions); err != nil {
		return err
	}
	producer, err := newProducer(sys.Addr(), idleTopic, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := produceAll(ctx, producer, int64(w.partitions), func(n int64) *kgo.Record { return &kgo.Record{Partition: int32(n)} }); err != nil {
		return err
	}
	for p := range int32(w.consumers) {
		consumer, err := kgo.NewClient(kgo.SeedBrokers(sys.Addr()), kgo.FetchMaxWait(javaFetchWait),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{idleTopic: {p: kgo.NewOffset().At(0)}}))
		if err != nil {
			return err
		}
		w.clients = append(w.clients, consumer)
		// Take the partition's one record. After that the client goes on fetching without being polled.
		if consumer.PollFetches(ctx).NumRecords() != 1 {
			return fmt.Errorf("partition %d did not give its record", p)
		}
	}
	return sys.AwaitIdle(ctx)
}

func (w *idle) finish() {
	for _, client := range w.clients {
		client.Close()
	}
}

func (*idle) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	return meteredIdle(ctx, sys, idleTime)
}

var idleColumns = []report.Column{{Title: "% of a core", Decimals: 1}, {Title: "memory, MiB", Decimals: 0}}

// meteredIdle returns a round with the figures of idleColumns, for a time in which the workload does nothing new.
func meteredIdle(ctx context.Context, sys rig.System, length time.Duration) (report.Round, error) {
	return metered(sys, func() error { return rig.Sleep(ctx, length) },
		func(c rig.Cost) []float64 { return []float64{100 * c.CPUSeconds / length.Seconds(), c.PeakMiB} })
}
