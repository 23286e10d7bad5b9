package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/silt/silt/internal/load"
)

const (
	failoverPerSecond = 1000
	// failoverLength outlasts the lease, after which no record is routed to the gateway that died.
	failoverLength = 8 * time.Second
)

// failover is the workload of a producer with default settings, one of whose gateways is killed.
type failover struct {
	partitions  int32
	recordBytes int64
	length      time.Duration // Of the load before the kill.
}

func (failover) String() string {
	return fmt.Sprintf("One of %d gateways is killed while they take %d idempotent records a second",
		nodes, failoverPerSecond)
}

func (failover) layout() layout {
	return layout{
		columns: []column{{"longest ack, s", 2}},
		notes:   "The longest wait of any record is the time until writes to all partitions have resumed.",
	}
}

func (failover) prepare(context.Context, system) error { return nil }

func (f failover) run(ctx context.Context, sys system, topic string) (round, error) {
	gateways := sys.(*fleet)
	if err := gateways.beginRound(ctx, topic, f.partitions); err != nil {
		return round{}, err
	}
	client, err := newProducer(gateways.addr(), topic)
	if err != nil {
		return round{}, err
	}
	defer client.Close()

	sent := load.NewRecords(math.MaxInt64, f.recordBytes)
	timings, err := pace{sent, failoverPerSecond}.sendDuring(ctx, client, func(ctx context.Context) error {
		if err := sleep(ctx, f.length); err != nil {
			return err
		}
		gateways.killNewest()
		return sleep(ctx, failoverLength)
	})
	if err != nil {
		return round{}, err
	}
	sent.Count = int64(len(timings))
	return round{figures: []float64{longestAck(timings).Seconds()}}, load.CheckLength(ctx, client, topic, sent.Count)
}
