package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"

	"github.com/silt/silt/internal/testkit/kafkatest"
)

var kafkaVersionLine = regexp.MustCompile(`Kafka version: (\S+)`)

// A KafkaConfig says how to run Apache Kafka. Besides the properties given here, every broker differs from the defaults in three
// ways: it has a heap of 2 GiB, it removes a deleted topic's files sooner, and its groups' timers are shorter.
type KafkaConfig struct {
	replicated bool
	properties map[string]string
}

// The ways in which Kafka is run: one broker, one that fsyncs every write, and three that replicate.
var (
	PlainKafka      = KafkaConfig{}
	SyncingKafka    = KafkaConfig{properties: map[string]string{"log.flush.interval.messages": "1"}}
	ReplicatedKafka = KafkaConfig{replicated: true, properties: map[string]string{
		"default.replication.factor": "3", "min.insync.replicas": "2",
	}}
)

// kafka is a running Kafka of one broker or several. The first broker is also the controller.
type kafka struct {
	KafkaConfig
	dir     string
	release string // Read at once from the start of the log, since only the end of a log is kept.
	brokers []*kafkatest.Broker
}

// Start starts a Kafka that keeps its data in dir.
func (c KafkaConfig) Start(ctx context.Context, dir string) (System, error) {
	k := &kafka{KafkaConfig: c, dir: dir}
	err := k.add(ctx)
	if c.replicated {
		for err == nil && len(k.brokers) < Nodes {
			err = k.add(ctx)
		}
		if err == nil {
			err = awaitNodes(ctx, k.Addr(), Nodes)
		}
	}
	if err != nil {
		return nil, errors.Join(err, k.Stop())
	}
	k.release = find(kafkaVersionLine, k.brokers[0].Log())
	return k, nil
}

func (k *kafka) add(ctx context.Context) error {
	id := fmt.Sprint(len(k.brokers) + 1)
	cfg := kafkatest.Config{Dir: filepath.Join(k.dir, id), Heap: "2g", Properties: map[string]string{
		"node.id":                     id,
		"log.dirs":                    filepath.Join(k.dir, id, "data"),
		"log.initial.task.delay.ms":   "0",
		"log.segment.delete.delay.ms": "1000",

		"group.initial.rebalance.delay.ms":         Millis(InitialDelay),
		"group.consumer.heartbeat.interval.ms":     Millis(HeartbeatInterval),
		"group.consumer.min.heartbeat.interval.ms": Millis(HeartbeatInterval),
	}}
	maps.Copy(cfg.Properties, k.properties)
	if len(k.brokers) > 0 {
		cfg.Controller = k.brokers[0]
	}
	broker, err := kafkatest.Start(ctx, cfg)
	if err == nil {
		k.brokers = append(k.brokers, broker)
	}
	return err
}

func (k *kafka) Version() string { return "Kafka " + k.release }
func (k *kafka) Addr() string    { return k.brokers[0].Addr() }

func (k *kafka) Components() (all []Component) {
	for _, b := range k.brokers {
		all = append(all, Component{"broker", b.PID()})
	}
	return all
}

func (k *kafka) Stop() error {
	for _, b := range k.brokers {
		b.Stop()
	}
	return nil
}

func (*kafka) AwaitIdle(ctx context.Context) error { return Sleep(ctx, leastIdleWait) }

func (k *kafka) Reclaim(ctx context.Context, topic string) error {
	return Await(ctx, func() error {
		folders, err := fs.Glob(os.DirFS(k.dir), "*/data/"+topic+"-*")
		if len(folders) > 0 {
			return fmt.Errorf("%s is still there", folders[0])
		}
		return err
	})
}
