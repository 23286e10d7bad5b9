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
	overloadConnections = 10_000
	overloadStalled     = 200
	overloadProducers   = 100
	overloadFactor      = 10
	overloadBucketRate  = 8 * mib // Bytes a second.
	overloadTime        = time.Minute

	// The ordinary client runs beside the flood. Its records are too large for a connection's own buffer, so they wait for memory as
	// the flood's do. It sends a fifth of what it would get if all producers shared the bucket evenly.
	ordinaryRecordBytes = 8 << 10
	ordinaryPerSecond   = 2

	floodTopic, ordinaryTopic = "flood", "ordinary"
	// All producers have one client id, as they do where nobody sets it.
	overloadClientID = "kgo"

	overloadBuffered, overloadCache = 256 * mib, 192 * mib
	memoryPerConnection             = 32 << 10
)

// overload is the trial of one gateway that is asked for far more than it can do.
type overload struct{}

func (overload) String() string {
	return fmt.Sprintf("For %.0f s, %d connections are open, %d of them stalled in a frame, and %d producers offer %d times the %s a second that the bucket takes",
		overloadTime.Seconds(), overloadConnections, overloadStalled, overloadProducers, overloadFactor, humanize.IBytes(overloadBucketRate))
}

func (overload) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "configured memory, MiB", Decimals: 0},
			{Title: "peak resident memory, MiB", Decimals: 0},
			{Title: "resident with only the idle connections, MiB", Decimals: 0},
			{Title: "flood: offered, MiB/s", Decimals: 1},
			{Title: "flood: acknowledged, MiB/s", Decimals: 1},
			{Title: "stalled connections closed and opened again", Decimals: 0},
			{Title: "ordinary client: records sent", Decimals: 0},
			{Title: "ordinary client: acknowledged and read back", Decimals: 0},
			{Title: "ordinary client: p50, ms", Decimals: 0},
			{Title: "ordinary client: p99, ms", Decimals: 0},
		},
		Notes: fmt.Sprintf("The ordinary client sends %d records of %s a second, each timed from when it was due.",
			ordinaryPerSecond, humanize.IBytes(ordinaryRecordBytes)),
	}
}

func (o overload) run(ctx context.Context, cl *rig.Cluster) (_ []float64, err error) {
	// This trial has another bucket, so it needs another database: the cluster's own is bound to the folder.
	cfg := cl.Config
	if cfg.Postgres, err = cl.NewDatabase(ctx, "overload"); err != nil {
		return nil, err
	}
	stop, err := rig.UseNarrowBucket(ctx, &cfg, filepath.Dir(cl.BucketDir), rig.NewLink(overloadBucketRate), rig.NewLink(rate.Inf))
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
	process, c := rig.Component{Name: "gateway", PID: g.PID()}, newCrowd(ctx, g.Addr())
	defer c.leave()
	if err := c.idle(overloadConnections - overloadStalled); err != nil {
		return nil, err
	}
	before, err := process.Usage()
	if err != nil {
		return nil, err
	}
	client, err := newProducer(g.Addr(), ordinaryTopic, kgo.ClientID(overloadClientID), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	began := time.Now()
	c.stall(overloadStalled)
	if err := c.flood(overloadProducers, overloadFactor*overloadBucketRate, func(int) string { return overloadClientID }); err != nil {
		return nil, err
	}
	sent := load.NewRecords(math.MaxInt64, ordinaryRecordBytes)
	timings, err := pace{sent, ordinaryPerSecond}.sendDuring(ctx, client, func(ctx context.Context) error { return rig.Sleep(ctx, overloadTime) })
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
	after, err := process.Usage()
	var times []time.Duration
	for _, t := range timings {
		times = append(times, t.acknowledged.Sub(t.due))
	}
	return []float64{
		float64((overloadBuffered+overloadCache)*3/2+memoryPerConnection*overloadConnections) / mib, after.PeakMiB, before.PeakMiB,
		offered, acknowledged, float64(c.evicted.Load()),
		float64(sent.Count), float64(read.Read), percentile(times, 50), percentile(times, 99),
	}, err
}
