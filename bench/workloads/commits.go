package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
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

func (commits) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "partition offsets/s", Decimals: 0}},
		Notes:   "The groups have no members. The last offsets are read back.",
	}
}

func (commits) prepare(ctx context.Context, sys rig.System) error {
	return createTopic(ctx, sys.Addr(), commitTopic, commitPartitions)
}

func (commits) run(ctx context.Context, sys rig.System, name string) (report.Round, error) {
	all := make([]*committer, committers)
	for i := range all {
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(sys.Addr()))
		if err != nil {
			return report.Round{}, err
		}
		defer admin.Close()
		all[i] = &committer{admin: admin, group: fmt.Sprintf("%s-%d", name, i)}
		if err := awaitCoordinator(ctx, admin, all[i].group); err != nil {
			return report.Round{}, err
		}
	}

	began := time.Now()
	g, commitCtx := errgroup.WithContext(ctx)
	for _, c := range all {
		g.Go(func() error { return c.commitUntil(commitCtx, began.Add(commitTime)) })
	}
	if err := g.Wait(); err != nil {
		return report.Round{}, fmt.Errorf("commit: %w", err)
	}
	elapsed := time.Since(began)

	var offsets int64
	for _, c := range all {
		if err := c.check(ctx); err != nil {
			return report.Round{}, fmt.Errorf("read group %s back: %w", c.group, err)
		}
		offsets += c.last * commitPartitions
	}
	return report.Round{Figures: []float64{float64(offsets) / elapsed.Seconds()}}, nil
}

type committer struct {
	admin *kadm.Client
	group string
	last  int64 // The offset last committed, which is the same for every partition. Each commit raises it by one.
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
