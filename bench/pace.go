package main

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load"
)

// A pace is records that are sent at a steady rate, however slow the answers.
type pace struct {
	records   load.Records
	perSecond int
}

// A timing is the story of one record.
type timing struct{ due, sent, acknowledged time.Time }

func longestAck(timings []*timing) (longest time.Duration) {
	for _, t := range timings {
		longest = max(longest, t.acknowledged.Sub(t.sent))
	}
	return longest
}

// sendDuring produces at least one record, and then until phase returns or the records run out.
// It returns their timings, by number, once phase has returned and all are acknowledged.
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

// timeDuring produces until phase returns, however few its records, and times each from when it was due.
func (p pace) timeDuring(ctx context.Context, client *kgo.Client, phase func(context.Context) error) (times []time.Duration, _ error) {
	p.records.Count = math.MaxInt64
	timings, err := p.sendDuring(ctx, client, phase)
	for _, t := range timings {
		times = append(times, t.acknowledged.Sub(t.due))
	}
	return times, err
}

type timingKey struct{}
