package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/testkit/s3test"
)

const (
	// archiveSettling is long enough for the archive to have the changes that prepare a round.
	archiveSettling = 6 * time.Second
	// foldSettling is long enough for a new topic's journal entries to be folded, which is a change too.
	foldSettling  = 15 * time.Second
	recommitEvery = 100 * time.Millisecond
)

// archiving is the workload that counts the archive's requests to the bucket. If it has no records to send, the cluster is idle
// except for a consumer that commits the same offsets again and again.
type archiving struct{ sent stream }

func archiveContest(f Flags) contest {
	cluster := siltAs("", rig.FleetConfig{Size: rig.Nodes, Spools: true, SlowBucket: true})
	busy := func(partitions int32) entrant {
		return cluster.doing(humanize.Comma(int64(partitions))+" partitions", archiving{stream{partitions: partitions, records: f.records(2 * gib)}})
	}
	return contest{workload: archiving{}, entrants: []entrant{
		busy(f.Partitions), busy(4000), cluster.doing("idle", archiving{stream{partitions: f.Partitions}}),
	}}
}

func (archiving) String() string {
	return fmt.Sprintf("A producer writes at full speed to %d gateways on the slow bucket, and a consumer follows. "+
		"In the idle cluster, a group commits unchanged offsets every %v for %v", rig.Nodes, recommitEvery, idleTime)
}

func (archiving) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "MiB/s", Decimals: 0},
			{Title: "the archive's PUTs a second", Decimals: 2},
			{Title: "its GETs a second", Decimals: 2},
			{Title: "all requests a second", Decimals: 2},
		},
		Notes: "Requests are counted at the bucket, for the whole cluster.",
	}
}

func (archiving) prepare(context.Context, rig.System) error { return nil }

func (a archiving) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	// The topics stay, so a later round also has the changes that the compactor makes to those of the earlier ones.
	if err := createTopic(ctx, sys.Addr(), topic, a.sent.partitions); err != nil {
		return report.Round{}, err
	}
	if a.sent.records.Count == 0 {
		return a.runIdle(ctx, sys, topic)
	}
	return a.count(ctx, sys, func() error { return a.sent.transfer(ctx, sys.Addr(), topic, true) })
}

func (a archiving) runIdle(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(sys.Addr()))
	if err != nil {
		return report.Round{}, err
	}
	defer admin.Close()
	if err := awaitCoordinator(ctx, admin, topic); err != nil {
		return report.Round{}, err
	}
	var offsets kadm.Offsets
	for partition := range a.sent.partitions {
		offsets.AddOffset(topic, partition, 0, -1)
	}
	if err := admin.CommitAllOffsets(ctx, topic, offsets); err != nil {
		return report.Round{}, err
	}
	if err := rig.Sleep(ctx, foldSettling); err != nil {
		return report.Round{}, err
	}
	return a.count(ctx, sys, func() error {
		for range idleTime / recommitEvery {
			if err := admin.CommitAllOffsets(ctx, topic, offsets); err != nil {
				return err
			}
			if err := rig.Sleep(ctx, recommitEvery); err != nil {
				return err
			}
		}
		return nil
	})
}

// count lets the archive settle, and then returns the rates of requests during work.
func (a archiving) count(ctx context.Context, sys rig.System, work func() error) (report.Round, error) {
	if err := rig.Sleep(ctx, archiveSettling); err != nil {
		return report.Round{}, err
	}
	read := func() (puts, gets, all int) {
		for _, n := range rig.Requests(sys) {
			all += n
		}
		own := rig.RequestsIn(sys, archive.Folder)
		return own[s3test.Put], own[s3test.Get], all
	}
	putsBefore, getsBefore, allBefore := read()
	began := time.Now()
	err := work()
	seconds := time.Since(began).Seconds()
	puts, gets, all := read()
	rate := func(n int) float64 { return float64(n) / seconds }
	return report.Round{Figures: []float64{
		float64(a.sent.records.Bytes()) / mib / seconds, rate(puts - putsBefore), rate(gets - getsBefore), rate(all - allBefore),
	}}, err
}
