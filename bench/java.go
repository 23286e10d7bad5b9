package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

const javaTopic = "java"

// java is the workload of Kafka's own producer, with no setting changed, at full speed on one partition.
// It runs through all rounds and is then killed: at the slowest rates, emptying its buffer would take minutes.
type java struct {
	recordBytes int
	length      time.Duration
	producer    *child.Process
}

func (j *java) String() string {
	return fmt.Sprintf("An untuned Java producer sends records of %s to one partition, for %v a round",
		humanize.IBytes(uint64(j.recordBytes)), j.length)
}

func (*java) layout() layout {
	return layout{columns: []column{{"KiB/s", 0}}, notes: "The rate is that of the partition's end offset."}
}

func (j *java) prepare(ctx context.Context, sys system) error {
	addr := sys.addr()
	if err := createTopic(ctx, addr, javaTopic, 1); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	dir, err := os.MkdirTemp("", "silt-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// With --record-size, the tool would spend its time drawing random letters.
	payload := filepath.Join(dir, "payload")
	if err := os.WriteFile(payload, []byte(strings.Repeat("x", j.recordBytes)), 0o600); err != nil {
		return err
	}
	j.producer, err = child.Start(kafkatest.Tool(ctx, "org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", addr,
		"--topic", javaTopic, "--payload-file", payload, "--num-records", strconv.Itoa(math.MaxInt32), "--throughput", "-1"))
	if err != nil {
		return err
	}
	return await(ctx, func() error {
		_, _, err := j.advance(ctx, addr, 0)
		return err
	})
}

func (j *java) finish() {
	if j.producer != nil {
		j.producer.Kill()
	}
}

func (j *java) run(ctx context.Context, sys system, _ string) (round, error) {
	first, began, err := j.advance(ctx, sys.addr(), 0)
	if err != nil {
		return round{}, err
	}
	if err := sleep(ctx, j.length); err != nil {
		return round{}, err
	}
	last, ended, err := j.advance(ctx, sys.addr(), first)
	return round{figures: []float64{float64(last-first) * float64(j.recordBytes) / 1024 / ended.Sub(began).Seconds()}}, err
}

// advance returns the partition's end, which must lie beyond an offset, and when it was learned.
func (j *java) advance(ctx context.Context, addr string, beyond int64) (int64, time.Time, error) {
	end, err := longestPartition(ctx, addr, javaTopic)
	if err == nil && end.Offset <= beyond {
		err = fmt.Errorf("the producer has stored nothing after offset %d:\n%s", beyond, j.producer.Log())
	}
	return end.Offset, time.Now(), err
}
