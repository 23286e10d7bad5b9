package main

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

// A kafkaConfig differs from the defaults in its properties, in its heap of 2 GiB, in how soon a deleted topic's files
// are removed, and in the timing of groups.
type kafkaConfig struct {
	replicated bool
	properties map[string]string
}

var (
	plainKafka      = kafkaConfig{}
	syncingKafka    = kafkaConfig{properties: map[string]string{"log.flush.interval.messages": "1"}}
	replicatedKafka = kafkaConfig{replicated: true, properties: map[string]string{
		"default.replication.factor": "3", "min.insync.replicas": "2",
	}}
)

// kafka is one broker or several. The first is also the controller.
type kafka struct {
	kafkaConfig
	dir     string
	release string // From the start of its log, which is not kept for long.
	brokers []*kafkatest.Broker
}

func (c kafkaConfig) start(ctx context.Context, dir string) (system, error) {
	k := &kafka{kafkaConfig: c, dir: dir}
	err := k.add(ctx)
	if c.replicated {
		for err == nil && len(k.brokers) < nodes {
			err = k.add(ctx)
		}
		if err == nil {
			err = awaitNodes(ctx, k.addr(), nodes)
		}
	}
	if err != nil {
		return nil, errors.Join(err, k.stop())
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

		"group.initial.rebalance.delay.ms":         millis(initialDelay),
		"group.consumer.heartbeat.interval.ms":     millis(heartbeatInterval),
		"group.consumer.min.heartbeat.interval.ms": millis(heartbeatInterval),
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

func (k *kafka) version() string { return "Kafka " + k.release }
func (k *kafka) addr() string    { return k.brokers[0].Addr() }

func (k *kafka) components() (all []component) {
	for _, b := range k.brokers {
		all = append(all, component{"broker", b.PID()})
	}
	return all
}

func (k *kafka) stop() error {
	for _, b := range k.brokers {
		b.Stop()
	}
	return nil
}

func (*kafka) settle(ctx context.Context) error { return sleep(ctx, settleTime) }

func (k *kafka) reclaim(ctx context.Context, topic string) error {
	return await(ctx, func() error {
		folders, err := fs.Glob(os.DirFS(k.dir), "*/data/"+topic+"-*")
		if len(folders) > 0 {
			return fmt.Errorf("%s is still there", folders[0])
		}
		return err
	})
}
