package workloads

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	scalePartitions = 64
	scalePerSecond  = 1000
)

// scale is the workload of a fleet that grows under load, stops altogether, and starts again from nothing.
type scale struct {
	recordBytes int64
	length      time.Duration // How long the load runs before the fleet grows.
}

func (scale) String() string {
	return fmt.Sprintf("A gateway joins %d that take %d idempotent records a second in %d partitions; then all stop, and one starts with an empty disk",
		rig.Nodes, scalePerSecond, scalePartitions)
}

func (scale) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "joins: carries its share, s", Decimals: 2},
			{Title: "its share, %", Decimals: 0},
			{Title: "longest ack, ms", Decimals: 0},
			{Title: "all have stopped, s", Decimals: 2},
			{Title: "fresh: ready, s", Decimals: 2},
			{Title: "has served every record, s", Decimals: 2},
		},
		Notes: "A gateway is timed from the start of its process.",
	}
}

func (scale) prepare(context.Context, rig.System) error { return nil }

func (s scale) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	f := sys.(*rig.Fleet)
	if err := beginFleetRound(ctx, f, topic, scalePartitions); err != nil {
		return report.Round{}, err
	}
	sent, growing, err := s.grow(ctx, f, topic)
	if err != nil {
		return report.Round{}, fmt.Errorf("add a gateway: %w", err)
	}
	restarting, err := s.restart(ctx, f, topic, sent)
	if err != nil {
		return report.Round{}, fmt.Errorf("replace all gateways: %w", err)
	}
	return report.Round{Figures: append(growing, restarting...)}, nil
}

func (s scale) grow(ctx context.Context, f *rig.Fleet, topic string) (sent load.Records, figures []float64, _ error) {
	var served routes
	client, err := newProducer(f.Addr(), topic, kgo.WithHooks(&served))
	if err != nil {
		return sent, nil, err
	}
	defer client.Close()

	sent = load.NewRecords(math.MaxInt64, s.recordBytes)
	timings, err := pace{sent, scalePerSecond}.sendDuring(ctx, client, func(ctx context.Context) error {
		if err := rig.Sleep(ctx, s.length); err != nil {
			return err
		}
		began := time.Now()
		joined, err := f.Add(ctx)
		if err != nil {
			return err
		}
		// Ask through a separate client. The producer's client would learn the new routes from these requests, sooner than it
		// otherwise does.
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(joined.Addr()), kgo.MetadataMinAge(rig.PollInterval))
		if err != nil {
			return err
		}
		defer admin.Close()
		return rig.Await(ctx, func() error {
			share, err := served.shareOf(ctx, admin, topic, joined.NodeID())
			figures = []float64{time.Since(began).Seconds(), 100 * share}
			return err
		})
	})
	sent.Count = int64(len(timings))
	return sent, append(figures, longestAck(timings).Seconds()*1000), err
}

func (scale) restart(ctx context.Context, f *rig.Fleet, topic string, sent load.Records) ([]float64, error) {
	began := time.Now()
	if err := f.DiscardGateways(); err != nil {
		return nil, err
	}
	stopped := time.Now()
	if _, err := f.Add(ctx); err != nil {
		return nil, err
	}
	ready := time.Since(stopped)
	s := stream{partitions: scalePartitions, records: sent}
	if err := s.consume(ctx, f.Addr(), topic, func(int64) {}); err != nil {
		return nil, err
	}
	figures := []float64{stopped.Sub(began).Seconds(), ready.Seconds(), time.Since(stopped).Seconds()}

	client, err := kgo.NewClient(kgo.SeedBrokers(f.Addr()))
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

// shareOf returns the fraction of a topic's partitions that a node leads. It fails unless the node leads some, and the producer
// already sends all of those to it.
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
