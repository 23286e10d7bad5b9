package workloads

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

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

const javaTopic = "java"

// java is the workload of Kafka's own producer, with no setting changed, at full speed on one partition. One producer runs through
// all the rounds. It is then killed, since at the slowest rates it would take minutes to empty its buffer.
type java struct {
	recordBytes int
	length      time.Duration
	producer    *child.Process
}

func (j *java) String() string {
	return fmt.Sprintf("An untuned Java producer sends records of %s to one partition, for %v a round",
		humanize.IBytes(uint64(j.recordBytes)), j.length)
}

func (*java) layout() report.Layout {
	return report.Layout{Columns: []report.Column{{Title: "KiB/s", Decimals: 0}}, Notes: "The rate is that of the partition's end offset."}
}

func (j *java) prepare(ctx context.Context, sys rig.System) error {
	addr := sys.Addr()
	if err := createTopic(ctx, addr, javaTopic, 1); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	dir, err := os.MkdirTemp("", "silt-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Give the tool a payload. With --record-size, it would spend its time drawing random letters.
	payload := filepath.Join(dir, "payload")
	if err := os.WriteFile(payload, []byte(strings.Repeat("x", j.recordBytes)), 0o600); err != nil {
		return err
	}
	j.producer, err = child.Start(kafkatest.Tool(ctx, "org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", addr,
		"--topic", javaTopic, "--payload-file", payload, "--num-records", strconv.Itoa(math.MaxInt32), "--throughput", "-1"))
	if err != nil {
		return err
	}
	return rig.Await(ctx, func() error {
		_, _, err := j.advance(ctx, addr, 0)
		return err
	})
}

func (j *java) finish() {
	if j.producer != nil {
		j.producer.Kill()
	}
}

func (j *java) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	first, began, err := j.advance(ctx, sys.Addr(), 0)
	if err != nil {
		return report.Round{}, err
	}
	if err := rig.Sleep(ctx, j.length); err != nil {
		return report.Round{}, err
	}
	last, ended, err := j.advance(ctx, sys.Addr(), first)
	return report.Round{Figures: []float64{float64(last-first) * float64(j.recordBytes) / 1024 / ended.Sub(began).Seconds()}}, err
}

// advance returns the partition's end offset, and the time at which it learned that. It fails unless the end is past beyond.
func (j *java) advance(ctx context.Context, addr string, beyond int64) (int64, time.Time, error) {
	ends, err := endOffsets(ctx, addr, javaTopic)
	if err != nil {
		return 0, time.Time{}, err
	}
	end := ends[0]
	if end.Offset <= beyond {
		err = fmt.Errorf("the producer has stored nothing after offset %d:\n%s", beyond, j.producer.Log())
	}
	return end.Offset, time.Now(), err
}
