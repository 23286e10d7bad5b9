package load

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/pause"
)

// Pace yields numbers from 0, each when it is due, until ctx ends. With a rate of 0 each is due when it is asked for.
// Otherwise a slow taker does not put off the later ones, or a stall would be counted only once.
func Pace(ctx context.Context, count, perSecond int64) iter.Seq2[int64, time.Time] {
	return func(yield func(int64, time.Time) bool) {
		began := time.Now()
		for n := range count {
			due := time.Now()
			if perSecond > 0 {
				due = began.Add(time.Duration(float64(n) / float64(perSecond) * float64(time.Second)))
				if early := time.Until(due); early > 0 {
					pause.For(ctx, early)
				}
			}
			if n > 0 && ctx.Err() != nil || !yield(n, due) {
				return
			}
		}
	}
}

// Send produces records, and returns once all are acknowledged or one has failed.
func Send(ctx context.Context, client *kgo.Client, records iter.Seq[*kgo.Record], acknowledged func(*kgo.Record)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	answered := func(r *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("produce: %w", err))
			return
		}
		acknowledged(r)
	}
	for r := range records {
		if client.Produce(ctx, r, answered); ctx.Err() != nil {
			break
		}
	}
	_ = client.Flush(ctx) // It fails only when ctx ends, and the cause says more.
	return context.Cause(ctx)
}
