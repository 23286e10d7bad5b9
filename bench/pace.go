package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// A pace is records that are sent at a steady rate however slow the answers, or a stall would be counted only once.
type pace struct {
	records   records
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
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	running, finish := context.WithCancel(ctx)
	defer finish()
	var g errgroup.Group
	g.Go(func() error {
		defer finish()
		return phase(ctx)
	})

	var timings []*timing
	began := time.Now()
	for n := range p.records.count {
		t := &timing{due: began.Add(time.Duration(n) * time.Second / time.Duration(p.perSecond))}
		if n > 0 && sleep(running, time.Until(t.due)) != nil {
			break
		}
		t.sent, timings = time.Now(), append(timings, t)
		client.Produce(ctx, p.records.record(n), func(_ *kgo.Record, err error) {
			if t.acknowledged = time.Now(); err != nil {
				fail(fmt.Errorf("produce: %w", err))
			}
		})
	}
	err := g.Wait()
	_ = client.Flush(ctx) // It fails only when ctx ends, and the cause says more.
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return timings, err
}
