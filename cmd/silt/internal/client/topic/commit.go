package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/pause"
)

// handoverWait is how long a rebalance waits for flushed records to be read. The next owner repeats those that are not.
const handoverWait = 2 * time.Second

// flushed has each partition's newest record that the sink has flushed and that is not yet marked to be committed.
type flushed struct {
	mu     sync.Mutex
	newest map[int32]*kgo.Record
}

func (f *flushed) add(newest map[int32]*kgo.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.Copy(f.newest, newest)
}

func (f *flushed) forget(partitions ...int32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range partitions {
		delete(f.newest, p)
	}
}

// mark lets the client commit the records that have been flushed so far, if awaitRead says that they were read.
func (f *flushed) mark(ctx context.Context, client *kgo.Client, awaitRead func(context.Context) error) error {
	f.mu.Lock()
	waiting := maps.Clone(f.newest)
	f.mu.Unlock()
	if len(waiting) == 0 {
		return nil
	}
	if err := awaitRead(ctx); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for p, record := range waiting {
		// A partition that was forgotten meanwhile has another owner, whose offset must not be set back.
		if _, owned := f.newest[p]; owned {
			client.MarkCommitRecords(record)
		}
		if f.newest[p] == record {
			delete(f.newest, p)
		}
	}
	return nil
}

// pollAndCommit marks records beside the polling, so that waiting for them to be read does not slow it.
func (r *reader) pollAndCommit(ctx context.Context) error {
	polling, stop := context.WithCancel(ctx)
	var marking sync.WaitGroup
	marking.Go(func() {
		defer stop()
		r.keepMarking(polling)
	})
	err := r.poll(polling)
	stop()
	marking.Wait()

	// If a failed mark stopped the polling, this one fails in the same way.
	if unread := r.flushed.mark(ctx, r.client, r.AwaitRead); err == nil || errors.Is(err, ErrInterrupted) {
		err = cmp.Or(unread, err)
	}
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if failed := r.client.CommitMarkedOffsets(lasting); failed != nil {
		return fmt.Errorf("group %q will read some records again, since its offsets were not committed: %w", r.Group, failed)
	}
	return err
}

// keepMarking returns when ctx ends or a mark fails.
func (r *reader) keepMarking(ctx context.Context) {
	for pause.For(ctx, lookPace) {
		if r.flushed.mark(ctx, r.client, r.AwaitRead) != nil {
			return
		}
	}
}

// handOver commits what has been read of partitions that a rebalance takes away. At worst the next owner repeats some records.
func (r *reader) handOver(ctx context.Context, client *kgo.Client, partitions []int32) {
	wait, cancel := context.WithTimeout(ctx, handoverWait)
	defer cancel()
	_ = r.flushed.mark(wait, client, r.AwaitRead)
	r.flushed.forget(partitions...)
	_ = client.CommitMarkedOffsets(ctx)
}
