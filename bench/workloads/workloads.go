// Package workloads holds what the benchmarks' clients do, and runs it on the systems that package rig starts.
// It serves only the bench command, and its API may change.
//
// A workload is what clients do in one round. A contest runs a workload on several systems in turn.
// A trial measures Silt alone: its compactor, which Kafka has nothing like, or one gateway under too much load.
package workloads

import (
	"context"
	"time"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// stallTimeout is how long a reader waits for its next record before it concludes that the rest are lost.
	stallTimeout = time.Minute
	// freshAge is how old a segment must be for a gateway to read it as a replay would. It loads a younger one whole, into its tail.
	freshAge = 10 * time.Second
)

// Run measures the contest or trial that has the given name. The table has no results if --only or --rows leave out every row.
func Run(ctx context.Context, f Flags, name string) (measured report.Table, err error) {
	if t := newTrials(f)[name]; t == nil {
		measured, err = newContests(f)[name].run(ctx, f)
	} else if f.Only != "kafka" {
		measured, err = runTrial(ctx, f, t)
	}
	measured.Machine = rig.DescribeMachine()
	return measured, err
}
