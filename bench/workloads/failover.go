package workloads

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	failoverPerSecond = 1000
	// failoverLength is how long the load goes on after the kill. It is longer than a lease, and once the dead gateway's lease has
	// run out, no record is routed to it.
	failoverLength = 8 * time.Second
	// promptPause is how long a prompt client waits between tries and between refreshes of its metadata. It is Java's first backoff.
	promptPause = 100 * time.Millisecond
)

// failover is the workload of a producer, one of whose gateways is killed.
type failover struct {
	partitions  int32
	recordBytes int64
	length      time.Duration // How long the load runs before the kill.
	prompt      bool          // The client's timers are promptPause, and not its defaults.
}

func (failover) String() string {
	return fmt.Sprintf("One of %d gateways is killed while they take %d idempotent records a second",
		rig.Nodes, failoverPerSecond)
}

func (failover) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "longest ack, s", Decimals: 2}},
		Notes:   "The longest wait of any record is the time until writes to all partitions have resumed.",
	}
}

func (failover) prepare(context.Context, rig.System) error { return nil }

func (f failover) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	gateways := sys.(*rig.Fleet)
	if err := beginFleetRound(ctx, gateways, topic, f.partitions); err != nil {
		return report.Round{}, err
	}
	var timers []kgo.Opt
	if f.prompt {
		timers = []kgo.Opt{kgo.MetadataMinAge(promptPause), kgo.RetryBackoffFn(func(int) time.Duration { return promptPause })}
	}
	client, err := newProducer(gateways.Addr(), topic, timers...)
	if err != nil {
		return report.Round{}, err
	}
	defer client.Close()

	sent := load.NewRecords(math.MaxInt64, f.recordBytes)
	timings, err := pace{sent, failoverPerSecond}.sendDuring(ctx, client, func(ctx context.Context) error {
		if err := rig.Sleep(ctx, f.length); err != nil {
			return err
		}
		gateways.KillNewest()
		return rig.Sleep(ctx, failoverLength)
	})
	if err != nil {
		return report.Round{}, err
	}
	sent.Count = int64(len(timings))
	return report.Round{Figures: []float64{longestAck(timings).Seconds()}}, load.CheckLength(ctx, client, topic, sent.Count)
}
