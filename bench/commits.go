package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	commitTopic      = "commits"
	committers       = 16
	commitPartitions = 32
	commitTime       = 4 * time.Second
)

// commits is the workload of consumers that do nothing but commit, each as soon as its last commit is answered.
type commits struct{}

func (commits) String() string {
	return fmt.Sprintf("%d clients commit offsets for %v, each to a group of its own and %d partitions a request",
		committers, commitTime, commitPartitions)
}

func (commits) layout() layout {
	return layout{
		columns: []column{{"partition offsets/s", 0}},
		notes:   "The groups have no members. The last offsets are read back.",
	}
}

func (commits) prepare(ctx context.Context, sys system) error {
	return createTopic(ctx, sys.addr(), commitTopic, commitPartitions)
}

func (commits) run(ctx context.Context, sys system, name string) (round, error) {
	all := make([]*committer, committers)
	for i := range all {
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(sys.addr()))
		if err != nil {
			return round{}, err
		}
		defer admin.Close()
		all[i] = &committer{admin: admin, group: fmt.Sprintf("%s-%d", name, i)}
		if err := awaitCoordinator(ctx, admin, all[i].group); err != nil {
			return round{}, err
		}
	}

	began := time.Now()
	g, commitCtx := errgroup.WithContext(ctx)
	for _, c := range all {
		g.Go(func() error { return c.commitUntil(commitCtx, began.Add(commitTime)) })
	}
	if err := g.Wait(); err != nil {
		return round{}, fmt.Errorf("commit: %w", err)
	}
	elapsed := time.Since(began)

	var offsets int64
	for _, c := range all {
		if err := c.check(ctx); err != nil {
			return round{}, fmt.Errorf("read group %s back: %w", c.group, err)
		}
		offsets += c.last * commitPartitions
	}
	return round{figures: []float64{float64(offsets) / elapsed.Seconds()}}, nil
}

type committer struct {
	admin *kadm.Client
	group string
	last  int64 // The offset of every partition. Each commit raises it by one.
}

func (c *committer) commitUntil(ctx context.Context, end time.Time) error {
	for time.Now().Before(end) {
		c.last++
		var offsets kadm.Offsets
		for partition := range int32(commitPartitions) {
			offsets.AddOffset(commitTopic, partition, c.last, -1)
		}
		if err := c.admin.CommitAllOffsets(ctx, c.group, offsets); err != nil {
			return err
		}
	}
	return nil
}

func (c *committer) check(ctx context.Context) error {
	offsets, err := c.admin.FetchOffsets(ctx, c.group)
	if err != nil {
		return err
	}
	for partition := range int32(commitPartitions) {
		if got := offsets[commitTopic][partition]; got.At != c.last {
			return fmt.Errorf("partition %d is at %d, not %d", partition, got.At, c.last)
		}
	}
	return nil
}
