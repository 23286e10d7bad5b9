package workloads

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	quietNeighbours  = 20
	quietPerSecond   = 50
	quietRecordBytes = 1 << 10

	// The quiet client is first alone. Then the flood begins, and after its onset the gateway has learnt the speed of the link.
	quietAlone, quietOnset, quietFlooded = 10 * time.Second, 10 * time.Second, 30 * time.Second
)

// quiet is the trial of a client that sends little, through a gateway that other clients flood. No quota is set.
type quiet struct{ floodPartitions int32 }

func (q quiet) String() string {
	return fmt.Sprintf("A client sends %d records of %s a second, while %d others offer %d partitions %d times the %s a second that the link to the bucket carries",
		quietPerSecond, humanize.IBytes(quietRecordBytes), quietNeighbours, q.floodPartitions, overloadFactor, humanize.IBytes(overloadBucketRate))
}

func (quiet) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "alone: p99, ms", Decimals: 0},
			{Title: "as the flood begins: longest, ms", Decimals: 0},
			{Title: "in the flood: p50, ms", Decimals: 0},
			{Title: "in the flood: p99, ms", Decimals: 0},
			{Title: "p99 in the flood over p99 alone", Decimals: 1},
			{Title: "link in use, %", Decimals: 0},
			{Title: "flood acknowledged, % of the link", Decimals: 0},
		},
		Notes: fmt.Sprintf("Each record is timed from when it was due. The flood's first %.0f s count as its beginning, and the next %.0f s are measured.",
			quietOnset.Seconds(), quietFlooded.Seconds()),
	}
}

func (q quiet) run(ctx context.Context, cl *rig.Cluster) (_ []float64, err error) {
	// This trial has another bucket, so it needs another database: the cluster's own is bound to the folder.
	cfg, up := cl.Config, rig.NewLink(overloadBucketRate)
	if cfg.Postgres, err = cl.NewDatabase(ctx, "quiet"); err != nil {
		return nil, err
	}
	stop, err := rig.UseNarrowSlowBucket(ctx, &cfg, filepath.Dir(cl.BucketDir), up, rig.NewLink(rate.Inf))
	if err != nil {
		return nil, err
	}
	defer stop()
	cfg.Args = []string{"--flush-interval", "250ms"}
	g, err := silttest.StartGateway(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer g.Kill()
	if err := errors.Join(createTopic(ctx, g.Addr(), floodTopic, q.floodPartitions), createTopic(ctx, g.Addr(), ordinaryTopic, 1)); err != nil {
		return nil, fmt.Errorf("create the topics: %w", err)
	}
	return q.measure(ctx, g.Addr(), up)
}

func (quiet) measure(ctx context.Context, addr string, up *rig.Link) ([]float64, error) {
	client, err := newProducer(addr, ordinaryTopic, kgo.ClientID("quiet"))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	c := newCrowd(ctx, addr)
	defer c.leave()

	var floodBegan, onsetEnded time.Time
	var carried, acknowledged float64
	sent := load.NewRecords(math.MaxInt64, quietRecordBytes)
	timings, err := pace{sent, quietPerSecond}.sendDuring(ctx, client, func(ctx context.Context) error {
		if err := rig.Sleep(ctx, quietAlone); err != nil {
			return err
		}
		floodBegan = time.Now()
		if err := c.flood(quietNeighbours, overloadFactor*overloadBucketRate, func(nth int) string { return fmt.Sprint("flood-", nth) }); err != nil {
			return err
		}
		if err := rig.Sleep(ctx, quietOnset); err != nil {
			return err
		}
		onsetEnded = time.Now()
		carriedBefore, acknowledgedBefore := up.Carried.Load(), c.acknowledged.Load()
		err := rig.Sleep(ctx, quietFlooded)
		percent := overloadBucketRate * time.Since(onsetEnded).Seconds() / 100
		carried, acknowledged = float64(up.Carried.Load()-carriedBefore)/percent, float64(c.acknowledged.Load()-acknowledgedBefore)/percent
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the quiet client: %w", err)
	}

	var alone, onset, flooded []time.Duration
	for _, t := range timings {
		switch took := t.acknowledged.Sub(t.due); {
		case t.acknowledged.Before(floodBegan):
			alone = append(alone, took)
		case t.due.Before(onsetEnded):
			onset = append(onset, took)
		default:
			flooded = append(flooded, took)
		}
	}
	return []float64{
		percentile(alone, 99), percentile(onset, 100), percentile(flooded, 50), percentile(flooded, 99),
		percentile(flooded, 99) / percentile(alone, 99), carried, acknowledged,
	}, load.CheckLength(ctx, client, ordinaryTopic, int64(len(timings)))
}
