package workloads

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

// late is stream with a consumer that starts once half of the records are written, which is more than a gateway's tail holds.
type late struct{ stream }

func (l late) String() string {
	return l.stream.String() + ". The consumer starts when half of them are acknowledged"
}

func (l late) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	return l.timed(ctx, sys, topic, func() error { return l.transferLate(ctx, sys.Addr(), topic) })
}

func (l late) transferLate(ctx context.Context, addr, topic string) error {
	producer, err := newProducer(addr, topic)
	if err != nil {
		return err
	}
	defer producer.Close()
	clients, ctx := errgroup.WithContext(ctx)
	var acknowledged atomic.Int64
	clients.Go(func() error {
		return load.Send(ctx, producer, func(yield func(*kgo.Record) bool) {
			for n := range l.records.Count {
				if !yield(l.records.Record(n)) {
					return
				}
			}
		}, func(*kgo.Record) {
			if acknowledged.Add(1) == (l.records.Count+1)/2 {
				clients.Go(func() error { return l.consume(ctx, addr, topic, func(int64) {}) })
			}
		})
	})
	return clients.Wait()
}
