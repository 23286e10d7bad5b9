package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/silt/silt/internal/testkit/kafkatest"
)

var kafkaVersionLine = regexp.MustCompile(`Kafka version: (\S+)`)

// kafka is one broker that differs from the defaults only in how soon it removes a deleted topic's files,
// and in the timing of groups.
type kafka struct {
	broker  *kafkatest.Broker
	dataDir string
	release string
}

func startKafka(ctx context.Context, dir string) (system, error) {
	dataDir := filepath.Join(dir, "data")
	broker, err := kafkatest.Start(ctx, kafkatest.Config{Dir: dir, Heap: "2g", Properties: map[string]string{
		"log.dirs":                    dataDir,
		"log.initial.task.delay.ms":   "0",
		"log.segment.delete.delay.ms": "1000",

		"group.initial.rebalance.delay.ms":         millis(initialDelay),
		"group.consumer.heartbeat.interval.ms":     millis(heartbeatInterval),
		"group.consumer.min.heartbeat.interval.ms": millis(heartbeatInterval),
	}})
	if err != nil {
		return nil, err
	}
	return &kafka{broker: broker, dataDir: dataDir, release: find(kafkaVersionLine, broker.Log())}, nil
}

func (k *kafka) name() string            { return "Kafka" }
func (k *kafka) version() string         { return k.release }
func (k *kafka) addr() string            { return k.broker.Addr() }
func (k *kafka) components() []component { return []component{{"broker", k.broker.PID()}} }

func (k *kafka) stop() error {
	k.broker.Stop()
	return nil
}

func (k *kafka) reclaim(ctx context.Context, topic string) error {
	return await(ctx, func() error {
		folders, err := os.ReadDir(k.dataDir)
		for _, folder := range folders {
			if strings.HasPrefix(folder.Name(), topic+"-") {
				return fmt.Errorf("%s is still there", folder.Name())
			}
		}
		return err
	})
}
