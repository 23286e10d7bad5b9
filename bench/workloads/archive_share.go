package workloads

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	shareTopic = "share"
	// shareRound spans two folds, and two merges of an eager compactor.
	shareRound = 10 * time.Second
)

// archiveShare is the workload that finds archiving's share of all the CPU time. One producer and one consumer run through all the
// rounds, so that folds and merges go on at a steady pace.
type archiveShare struct {
	partitions  int32
	recordBytes int64

	loading  context.Context // It ends if the clients fail.
	finished func()

	mu     sync.Mutex
	speeds []float64 // In MiB/s, for each second of the round so far.
}

func archiveShareContest(f Flags) contest {
	cluster := siltAs("", rig.FleetConfig{Size: 1, CompactEvery: rig.Eager, LoneArchiver: true})
	on := func(partitions int32) entrant {
		return cluster.doing(humanize.Comma(int64(partitions))+" partitions", &archiveShare{partitions: partitions, recordBytes: int64(f.RecordBytes)})
	}
	return contest{workload: &archiveShare{}, entrants: []entrant{on(f.Partitions), on(4000)}, warmups: 1}
}

func (*archiveShare) String() string {
	return fmt.Sprintf("An idempotent producer writes keyed records at full speed and a consumer follows, for %v a round", shareRound)
}

func (*archiveShare) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "MiB/s", Decimals: 0},
			{Title: "busy cores", Decimals: 2},
			{Title: "archiving, %", Decimals: 1},
			{Title: "the archiver", Decimals: 1},
			{Title: "its queries", Decimals: 1},
			{Title: "triggers", Decimals: 1},
			{Title: "checks of the pass", Decimals: 1},
		},
		Notes: "The last four columns add up to archiving's share of the CPU time that the whole machine used, the clients included.",
	}
}

func (a *archiveShare) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), shareTopic, a.partitions); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	endless := load.Load{
		Options: []kgo.Opt{kgo.SeedBrokers(sys.Addr())}, Topic: shareTopic, Records: load.NewRecords(math.MaxInt32, a.recordBytes),
		Progress: func(r load.Report) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.speeds = append(a.speeds, r.Acknowledged.MiBPerSecond)
		},
	}
	loading, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		_, err := endless.Run(loading, loading)
		stop(err)
	})
	a.loading, a.finished = loading, func() {
		stop(nil)
		running.Wait()
	}
	return nil
}

func (a *archiveShare) finish() {
	if a.finished != nil {
		a.finished()
	}
}

func (a *archiveShare) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	fleet := sys.(*rig.Fleet)
	before, err := fleet.ArchiveTimes(ctx)
	if err != nil {
		return report.Round{}, err
	}
	began := time.Now()
	if rig.Sleep(a.loading, shareRound) != nil {
		return report.Round{}, context.Cause(a.loading)
	}
	after, err := fleet.ArchiveTimes(ctx)
	machine := after.Machine - before.Machine
	parts := []float64{
		after.Archiver - before.Archiver, after.Backends - before.Backends, after.Triggers - before.Triggers, after.PassChecks - before.PassChecks,
	}
	var share float64
	for i := range parts {
		parts[i] *= 100 / machine
		share += parts[i]
	}
	return report.Round{Figures: append([]float64{a.takeSpeed(), machine / time.Since(began).Seconds(), share}, parts...)}, err
}

// takeSpeed returns the mean speed since the last call.
func (a *archiveShare) takeSpeed() (mean float64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, speed := range a.speeds {
		mean += speed / float64(len(a.speeds))
	}
	a.speeds = nil
	return mean
}
