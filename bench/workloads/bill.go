package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/internal/testkit/s3test"
)

const readingGroups = 3

// bill is the workload that counts and prices the requests to the bucket, for a producer at full speed and several consumer groups.
type bill struct {
	sent   stream
	unread bool // No group reads the records.
}

func billContest(f Flags) contest {
	// Each pass of deletions waits for a PUT to the archive. At the eager interval those would add to the bill.
	const compactEvery = 3 * rig.Eager
	gateways := func(variant string, size int, spools bool, partitions int32) entrant {
		c := rig.FleetConfig{Size: size, Spools: spools, SlowBucket: true, CompactEvery: compactEvery}
		return siltAs("", c).doing(variant, bill{sent: stream{partitions: partitions, records: f.records(2 * gib)}})
	}
	written := siltAs("", rig.FleetConfig{Size: 1, SlowBucket: true, CompactEvery: compactEvery}).
		doing("1 gateway, 1,000 partitions, no readers", bill{sent: stream{partitions: 1000, records: f.records(2 * gib)}, unread: true})
	entrants := []entrant{
		gateways("1 gateway", 1, false, f.Partitions), gateways("3, object", rig.Nodes, false, f.Partitions),
		gateways("3, quorum", rig.Nodes, true, f.Partitions), written, gateways("3, quorum, 1,000 partitions", rig.Nodes, true, 1000),
	}
	return contest{workload: entrants[0].workload, entrants: entrants}
}

func (b bill) String() string {
	return fmt.Sprintf("A producer writes %s to %d partitions at full speed, %d groups read it, and the compactor merges it, in the slow bucket",
		humanize.IBytes(uint64(b.sent.records.Bytes())), b.sent.partitions, readingGroups)
}

func (bill) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "MiB/s", Decimals: 0}, {Title: "PUTs and LISTs per GiB", Decimals: 0}, {Title: "GETs per GiB", Decimals: 0}, {Title: "$ per GiB", Decimals: 5}},
		Notes:   "Requests are counted at the bucket, retries and hedges included, and priced at S3's list prices.",
	}
}

func (bill) prepare(context.Context, rig.System) error { return nil }

func (b bill) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	return inNewTopic(ctx, sys, topic, b.sent.partitions, func(time.Duration) (report.Round, error) {
		before := rig.Requests(sys)
		elapsed, err := b.transfer(ctx, sys.Addr(), topic)
		if err == nil {
			err = sys.AwaitIdle(ctx)
		}
		after, gibs := rig.Requests(sys), float64(b.sent.records.Bytes())/gib
		perGiB := func(kind s3test.Kind) float64 { return float64(after[kind]-before[kind]) / gibs }
		puts, gets := perGiB(s3test.Put)+perGiB(s3test.List), perGiB(s3test.Get)
		return report.Round{Figures: []float64{gibs * gib / mib / elapsed.Seconds(), puts, gets, price.Requests(puts, gets)}}, err
	})
}

func (b bill) transfer(ctx context.Context, addr, topic string) (time.Duration, error) {
	groups := readingGroups
	if b.unread {
		groups = 0
	}
	clients, ctx := errgroup.WithContext(ctx)
	for n := range groups {
		member, err := load.Follow([]kgo.Opt{kgo.SeedBrokers(addr), kgo.ConsumerGroup(fmt.Sprint(topic, "-", n))}, topic, b.sent.records, func(*kgo.Record) {})
		if err != nil {
			return 0, err
		}
		defer member.Close()
		clients.Go(func() error { return member.Await(ctx, b.sent.records.Count) })
	}
	if err := rig.Sleep(ctx, 2*rig.InitialDelay); err != nil {
		return 0, err
	}
	began := time.Now()
	clients.Go(func() error { return b.sent.transfer(ctx, addr, topic, false) })
	err := clients.Wait()
	return time.Since(began), err
}
