package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Follower reads a topic from its start, in no group, and checks each record.
type Follower struct {
	*kgo.Client
	checker *Checker
	arrived func(*kgo.Record)
}

// Follow returns a follower that expects the records of sent, and calls arrived with each. The caller must close it.
func Follow(options []kgo.Opt, topic string, sent Records, arrived func(*kgo.Record)) (*Follower, error) {
	client, err := kgo.NewClient(append(slices.Clip(options), kgo.ConsumeTopics(topic), kgo.ConsumeStartOffset(kgo.NewOffset().At(0)))...)
	return &Follower{client, NewChecker(sent), arrived}, err
}

// poll checks the records that have arrived. If there are none, it waits for some until ctx ends.
func (f *Follower) poll(ctx context.Context) error {
	fetches := f.PollFetches(ctx)
	if err := fetches.Err(); err != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("consume: %w", err)
	}
	for r := range fetches.RecordsAll() {
		if err := f.checker.Check(r); err != nil {
			return fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
		}
		f.arrived(r)
	}
	return nil
}

// Await reads until it has count records, and checks that they are the first count of the series.
func (f *Follower) Await(ctx context.Context, count int64) error {
	for f.checker.Read < count {
		waiting, cancel := context.WithTimeoutCause(ctx, stallTimeout, fmt.Errorf("none has come for %v", stallTimeout))
		err, stalled := f.poll(waiting), context.Cause(waiting)
		cancel()
		if err != nil {
			return err
		}
		if stalled != nil {
			return fmt.Errorf("%d records are missing: %w", count-f.checker.Read, stalled)
		}
	}
	return f.checker.Finish(count)
}
