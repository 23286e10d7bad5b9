package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/testkit/s3test"
)

const (
	readingGroups = 3
	// S3's list prices, in dollars a request. A LIST costs as a PUT does, and a DELETE nothing.
	putPrice, getPrice = 0.005 / 1000, 0.0004 / 1000
)

// bill is the workload of a producer at full speed and several groups, whose bucket's requests are counted.
type bill struct{ sent stream }

func billContest(f flags) contest {
	// Each pass of deletions makes a PUT, so an eager compactor would add a tenth to the bill.
	const compactEvery = 3 * eager
	fleet := func(variant string, size int, spools bool, partitions int32) entrant {
		c := fleetConfig{size: size, spools: spools, slowBucket: true, compactEvery: compactEvery}
		return siltAs("", c).doing(variant, bill{stream{partitions: partitions, records: f.records(2 * gib)}})
	}
	entrants := []entrant{
		fleet("1 gateway", 1, false, f.Partitions), fleet("3, object", nodes, false, f.Partitions),
		fleet("3, quorum", nodes, true, f.Partitions), fleet("3, quorum, 1,000 partitions", nodes, true, 1000),
	}
	return contest{workload: entrants[0].workload, entrants: entrants}
}

func (b bill) String() string {
	return fmt.Sprintf("A producer writes %s to %d partitions at full speed, %d groups read it, and the compactor merges it, in the slow bucket",
		humanize.IBytes(uint64(b.sent.records.Bytes())), b.sent.partitions, readingGroups)
}

func (bill) layout() layout {
	return layout{
		columns: []column{{"MiB/s", 0}, {"PUTs and LISTs per GiB", 0}, {"GETs per GiB", 0}, {"$ per GiB", 5}},
		notes:   "Requests are counted at the bucket, retries and hedges included, and priced at S3's list prices.",
	}
}

func (bill) prepare(context.Context, system) error { return nil }

func (b bill) run(ctx context.Context, sys system, topic string) (round, error) {
	return inNewTopic(ctx, sys, topic, b.sent.partitions, func(time.Duration) (round, error) {
		before := requests(sys)
		elapsed, err := b.transfer(ctx, sys.addr(), topic)
		if err == nil {
			err = sys.settle(ctx)
		}
		after, gibs := requests(sys), float64(b.sent.records.Bytes())/gib
		perGiB := func(kind s3test.Kind) float64 { return float64(after[kind]-before[kind]) / gibs }
		puts, gets := perGiB(s3test.Put)+perGiB(s3test.List), perGiB(s3test.Get)
		return round{figures: []float64{gibs * gib / mib / elapsed.Seconds(), puts, gets, puts*putPrice + gets*getPrice}}, err
	})
}

func (b bill) transfer(ctx context.Context, addr, topic string) (time.Duration, error) {
	clients, ctx := errgroup.WithContext(ctx)
	for n := range readingGroups {
		member, err := load.Follow([]kgo.Opt{kgo.SeedBrokers(addr), kgo.ConsumerGroup(fmt.Sprint(topic, "-", n))}, topic, b.sent.records, func(*kgo.Record) {})
		if err != nil {
			return 0, err
		}
		defer member.Close()
		clients.Go(func() error { return member.Await(ctx, b.sent.records.Count) })
	}
	if err := sleep(ctx, 2*initialDelay); err != nil {
		return 0, err
	}
	began := time.Now()
	clients.Go(func() error { return b.sent.transfer(ctx, addr, topic, false) })
	err := clients.Wait()
	return time.Since(began), err
}
