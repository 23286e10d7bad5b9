package workloads

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	failoverPerSecond = 1000
	// failoverLength is how long the load goes on after the kill. It is longer than a lease, and once the dead gateway's lease has
	// run out, no record is routed to it.
	failoverLength = 8 * time.Second
)

// failover is the workload of a producer with default settings, one of whose gateways is killed.
type failover struct {
	partitions  int32
	recordBytes int64
	length      time.Duration // How long the load runs before the kill.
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
	client, err := newProducer(gateways.Addr(), topic)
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
