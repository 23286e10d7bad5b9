package workloads

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load"
)

// A pace sends records at a steady rate, however slowly they are acknowledged.
type pace struct {
	records   load.Records
	perSecond int
}

// A timing says when one record was due, when it was handed to the client, and when it was acknowledged.
type timing struct{ due, sent, acknowledged time.Time }

func longestAck(timings []*timing) (longest time.Duration) {
	for _, t := range timings {
		longest = max(longest, t.acknowledged.Sub(t.sent))
	}
	return longest
}

// sendDuring runs phase, and produces until phase returns or the records run out. It always produces at least one record. Once phase
// has returned and every record is acknowledged, it returns the timings in the order of the records' numbers.
func (p pace) sendDuring(ctx context.Context, client *kgo.Client, phase func(context.Context) error) ([]*timing, error) {
	running, finish := context.WithCancel(ctx)
	defer finish()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer finish()
		return phase(ctx)
	})

	var timings []*timing
	g.Go(func() error {
		return load.Send(ctx, client, func(yield func(*kgo.Record) bool) {
			for n, due := range load.Pace(running, p.records.Count, int64(p.perSecond)) {
				t, record := &timing{due: due, sent: time.Now()}, p.records.Record(n)
				timings, record.Context = append(timings, t), context.WithValue(ctx, timingKey{}, t)
				if !yield(record) {
					return
				}
			}
		}, func(r *kgo.Record) { r.Context.Value(timingKey{}).(*timing).acknowledged = time.Now() })
	})
	err := g.Wait()
	return timings, err
}

// timeDuring produces until phase returns, ignoring the records' Count. For each record, it returns the time from when it was due
// until it was acknowledged.
func (p pace) timeDuring(ctx context.Context, client *kgo.Client, phase func(context.Context) error) (times []time.Duration, _ error) {
	p.records.Count = math.MaxInt64
	timings, err := p.sendDuring(ctx, client, phase)
	for _, t := range timings {
		times = append(times, t.acknowledged.Sub(t.due))
	}
	return times, err
}

type timingKey struct{}

// percentile returns the given percentile of the times, in milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	rank := (len(times)*percent + 99) / 100
	return slices.Sorted(slices.Values(times))[rank-1].Seconds() * 1000
}
