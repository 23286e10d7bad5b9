package main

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

	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	overloadConnections = 10_000
	overloadStalled     = 200
	overloadProducers   = 100
	overloadFactor      = 10
	overloadBucketRate  = 8 * mib // Bytes a second.
	overloadTime        = time.Minute

	// An ordinary record is too large for a connection's own buffer, so it waits for memory as the flood does.
	// Its client asks for a fifth of an even share of the bucket.
	ordinaryRecordBytes = 8 << 10
	ordinaryPerSecond   = 2

	floodTopic, ordinaryTopic = "flood", "ordinary"

	overloadBuffered, overloadCache = 256 * mib, 192 * mib
	memoryPerConnection             = 32 << 10
)

// overload is the trial of one gateway that is asked for far more than it can do.
type overload struct{}

func (overload) String() string {
	return fmt.Sprintf("For %.0f s, %d connections are open, %d of them stalled in a frame, and %d producers offer %d times the %s a second that the bucket takes",
		overloadTime.Seconds(), overloadConnections, overloadStalled, overloadProducers, overloadFactor, humanize.IBytes(overloadBucketRate))
}

func (overload) layout() layout {
	return layout{
		columns: []column{
			{"configured memory, MiB", 0},
			{"peak resident memory, MiB", 0},
			{"resident with only the idle connections, MiB", 0},
			{"flood: offered, MiB/s", 1},
			{"flood: acknowledged, MiB/s", 1},
			{"stalled connections closed and opened again", 0},
			{"ordinary client: records sent", 0},
			{"ordinary client: acknowledged and read back", 0},
			{"ordinary client: p50, ms", 0},
			{"ordinary client: p99, ms", 0},
		},
		notes: fmt.Sprintf("The ordinary client sends %d records of %s a second, each timed from when it was due.",
			ordinaryPerSecond, humanize.IBytes(ordinaryRecordBytes)),
	}
}

func (o overload) run(ctx context.Context, r *rig) (_ []float64, err error) {
	// The rig's database is bound to its folder.
	cfg := r.cfg
	if cfg.Postgres, err = newDatabase(ctx, r, "overload"); err != nil {
		return nil, err
	}
	stop, err := useNarrowBucket(ctx, &cfg, filepath.Dir(r.bucketDir), newLink(overloadBucketRate), newLink(rate.Inf))
	if err != nil {
		return nil, err
	}
	defer stop()
	cfg.Args = []string{"--flush-interval", "250ms", "--max-buffered-bytes", fmt.Sprint(overloadBuffered), "--cache-bytes", fmt.Sprint(overloadCache)}
	g, err := silttest.StartGateway(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer g.Kill()
	if err := errors.Join(createTopic(ctx, g.Addr(), floodTopic, 1), createTopic(ctx, g.Addr(), ordinaryTopic, 1)); err != nil {
		return nil, fmt.Errorf("create the topics: %w", err)
	}
	return o.measure(ctx, g)
}

func (overload) measure(ctx context.Context, g *silttest.Gateway) ([]float64, error) {
	process, c := component{"gateway", g.PID()}, newCrowd(ctx, g.Addr())
	defer c.leave()
	if err := c.idle(overloadConnections - overloadStalled); err != nil {
		return nil, err
	}
	before, err := process.usage()
	if err != nil {
		return nil, err
	}
	client, err := newProducer(g.Addr(), ordinaryTopic, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	began := time.Now()
	c.stall(overloadStalled)
	if err := c.flood(overloadProducers, overloadFactor*overloadBucketRate); err != nil {
		return nil, err
	}
	sent := load.NewRecords(math.MaxInt64, ordinaryRecordBytes)
	timings, err := pace{sent, ordinaryPerSecond}.sendDuring(ctx, client, func(ctx context.Context) error { return sleep(ctx, overloadTime) })
	if err != nil {
		return nil, fmt.Errorf("the ordinary client: %w", err)
	}
	sent.Count = int64(len(timings))
	read := load.NewChecker(sent)
	if err := replay(ctx, g.Addr(), ordinaryTopic, 0, sent.Count, read.Check); err != nil {
		return nil, fmt.Errorf("the ordinary client: %w", err)
	}
	perSecond := func(bytes int64) float64 { return float64(bytes) / mib / time.Since(began).Seconds() }
	offered, acknowledged := perSecond(c.offered.Load()), perSecond(c.acknowledged.Load())
	if err := c.greet(); err != nil {
		return nil, fmt.Errorf("an idle connection: %w", err)
	}
	after, err := process.usage()
	var times []time.Duration
	for _, t := range timings {
		times = append(times, t.acknowledged.Sub(t.due))
	}
	return []float64{
		float64((overloadBuffered+overloadCache)*3/2+memoryPerConnection*overloadConnections) / mib, after.peakMiB, before.peakMiB,
		offered, acknowledged, float64(c.evicted.Load()),
		float64(sent.Count), float64(read.Read), percentile(times, 50), percentile(times, 99),
	}, err
}
