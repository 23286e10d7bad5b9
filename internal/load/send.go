package load

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/pause"
)

// Pace yields count numbers from 0, each at the time when it is due, and with that time. It stops when ctx ends, but always yields
// the first. With a rate of 0, each number is due when it is asked for. With any other rate the times are fixed from the start, and
// a slow caller does not postpone them. If it did, a stall would show in the latency of only one record.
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
		client.Produce(ctx, r, answered)
		if ctx.Err() != nil {
			break
		}
	}
	_ = client.Flush(ctx) // It fails only when ctx ends, and that cause is returned below.
	return context.Cause(ctx)
}
