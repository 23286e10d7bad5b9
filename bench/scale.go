package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

const (
	scalePartitions = 64
	scalePerSecond  = 1000
)

// scale is the workload of a fleet that grows under load, stops altogether, and starts again from nothing.
type scale struct {
	recordBytes int64
	length      time.Duration // Of the load before the fleet grows.
}

func (scale) String() string {
	return fmt.Sprintf("A gateway joins %d that take %d idempotent records a second in %d partitions; then all stop, and one starts with an empty disk",
		nodes, scalePerSecond, scalePartitions)
}

func (scale) layout() layout {
	return layout{
		columns: []column{
			{"joins: carries its share, s", 2},
			{"its share, %", 0},
			{"longest ack, ms", 0},
			{"all have stopped, s", 2},
			{"fresh: ready, s", 2},
			{"has served every record, s", 2},
		},
		notes: "A gateway is timed from the start of its process.",
	}
}

func (scale) prepare(context.Context, system) error { return nil }

func (s scale) run(ctx context.Context, sys system, topic string) (round, error) {
	f := sys.(*fleet)
	if err := f.beginRound(ctx, topic, scalePartitions); err != nil {
		return round{}, err
	}
	sent, growing, err := s.grow(ctx, f, topic)
	if err != nil {
		return round{}, fmt.Errorf("add a gateway: %w", err)
	}
	restarting, err := s.restart(ctx, f, topic, sent)
	if err != nil {
		return round{}, fmt.Errorf("replace all gateways: %w", err)
	}
	return round{figures: append(growing, restarting...)}, nil
}

func (s scale) grow(ctx context.Context, f *fleet, topic string) (sent load.Records, figures []float64, _ error) {
	var served routes
	client, err := newProducer(f.addr(), topic, kgo.WithHooks(&served))
	if err != nil {
		return sent, nil, err
	}
	defer client.Close()

	sent = load.NewRecords(math.MaxInt64, s.recordBytes)
	timings, err := pace{sent, scalePerSecond}.sendDuring(ctx, client, func(ctx context.Context) error {
		if err := sleep(ctx, s.length); err != nil {
			return err
		}
		began := time.Now()
		joined, err := f.add(ctx)
		if err != nil {
			return err
		}
		// A client of its own, since the producer's would learn the new routes from these questions.
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(joined.Addr()), kgo.MetadataMinAge(pollInterval))
		if err != nil {
			return err
		}
		defer admin.Close()
		return await(ctx, func() error {
			share, err := served.shareOf(ctx, admin, topic, joined.NodeID())
			figures = []float64{time.Since(began).Seconds(), 100 * share}
			return err
		})
	})
	sent.Count = int64(len(timings))
	return sent, append(figures, longestAck(timings).Seconds()*1000), err
}

func (scale) restart(ctx context.Context, f *fleet, topic string, sent load.Records) ([]float64, error) {
	began := time.Now()
	if err := f.discardGateways(); err != nil {
		return nil, err
	}
	stopped := time.Now()
	if _, err := f.add(ctx); err != nil {
		return nil, err
	}
	ready := time.Since(stopped)
	s := stream{partitions: scalePartitions, records: sent}
	if err := s.consume(ctx, f.addr(), topic, func(int64) {}); err != nil {
		return nil, err
	}
	figures := []float64{stopped.Sub(began).Seconds(), ready.Seconds(), time.Since(stopped).Seconds()}

	client, err := kgo.NewClient(kgo.SeedBrokers(f.addr()))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return figures, load.CheckLength(ctx, client, topic, s.records.Count)
}

// routes remembers which node last acknowledged a batch of each partition.
type routes struct{ nodes sync.Map }

// OnProduceBatchWritten is called by franz-go.
func (r *routes) OnProduceBatchWritten(broker kgo.BrokerMetadata, _ string, partition int32, _ kgo.ProduceBatchMetrics) {
	r.nodes.Store(partition, broker.NodeID)
}

// shareOf returns the part of a topic that a node leads, and an error unless the producer uses it for all of that.
func (r *routes) shareOf(ctx context.Context, admin *kadm.Client, topic string, node int32) (float64, error) {
	topics, err := admin.ListTopics(ctx, topic)
	if err != nil {
		return 0, err
	}
	led := 0
	for _, p := range topics[topic].Partitions {
		if p.Leader != node {
			continue
		}
		if used, _ := r.nodes.Load(p.Partition); used != node {
			return 0, fmt.Errorf("partition %d still goes to node %v", p.Partition, used)
		}
		led++
	}
	if led == 0 {
		return 0, errors.New("it leads no partition")
	}
	return float64(led) / float64(len(topics[topic].Partitions)), nil
}
