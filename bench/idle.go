package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	idleTopic = "idle"
	idleTime  = 15 * time.Second
	// idleCompactor does in a round what one with the default interval does in four minutes.
	idleCompactor = 2 * time.Second
	javaFetchWait = 500 * time.Millisecond
)

// idle is the workload of consumers that wait at the end of their partitions, or of none.
type idle struct {
	partitions int32
	consumers  int
	clients    []*kgo.Client
}

func idleContest() contest {
	gateway := siltAs("", fleetConfig{size: 1, compactEvery: idleCompactor})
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

func (*idle) layout() layout {
	return layout{
		columns: []column{{"% of a core", 1}, {"memory, MiB", 0}},
		notes:   fmt.Sprintf("The compactor's interval is %v, so it looks at the partitions 15 times as often as by default.", idleCompactor),
	}
}

func (w *idle) prepare(ctx context.Context, sys system) error {
	if err := createTopic(ctx, sys.addr(), idleTopic, w.partitions); err != nil {
		return err
	}
	producer, err := newProducer(sys.addr(), idleTopic, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := produceAll(ctx, producer, int64(w.partitions), func(n int64) *kgo.Record { return &kgo.Record{Partition: int32(n)} }); err != nil {
		return err
	}
	for p := range int32(w.consumers) {
		consumer, err := kgo.NewClient(kgo.SeedBrokers(sys.addr()), kgo.FetchMaxWait(javaFetchWait),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{idleTopic: {p: kgo.NewOffset().At(0)}}))
		if err != nil {
			return err
		}
		// Once its record is taken, a client goes on fetching by itself.
		if w.clients = append(w.clients, consumer); consumer.PollFetches(ctx).NumRecords() != 1 {
			return fmt.Errorf("partition %d did not give its record", p)
		}
	}
	return sys.settle(ctx)
}

func (w *idle) finish() {
	for _, client := range w.clients {
		client.Close()
	}
}

func (*idle) run(ctx context.Context, sys system, _ string) (round, error) {
	return metered(sys, func() error { return sleep(ctx, idleTime) },
		func(c cost) []float64 { return []float64{100 * c.cpuSeconds / idleTime.Seconds(), c.peakMiB} })
}
