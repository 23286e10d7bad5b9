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

// handoverWait is how long a rebalance waits for flushed records to be read. Those that are still unread are not committed, so the
// partition's next owner repeats them.
const handoverWait = 2 * time.Second

// flushed holds, for each partition, the newest record that the sink has flushed but that is not yet marked to be committed.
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

// mark waits, with awaitRead, until the records flushed so far have been read. It then marks them, which lets the client commit
// their offsets.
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
		// If a partition was forgotten during the wait, it now has another owner, and a commit could set that owner's offset back.
		if _, owned := f.newest[p]; owned {
			client.MarkCommitRecords(record)
		}
		if f.newest[p] == record {
			delete(f.newest, p)
		}
	}
	return nil
}

// pollAndCommit polls as a member of a group, and commits the records that have been read from the sink. It marks them in another
// goroutine, so that waiting for them to be read does not slow the polling.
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

	// Mark the last records. If the polling stopped because a mark failed, this mark fails in the same way and supplies the error.
	if unread := r.flushed.mark(ctx, r.client, r.AwaitRead); err == nil || errors.Is(err, ErrInterrupted) {
		err = cmp.Or(unread, err)
	}
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
	defer cancel()
	if failed := r.client.CommitMarkedOffsets(lasting); failed != nil {
		return fmt.Errorf("group %q will read some records again, since its offsets were not committed: %w", r.Group, failed)
	}
	return err
}

// keepMarking marks the flushed records at every interval, until ctx ends or a mark fails.
func (r *reader) keepMarking(ctx context.Context) {
	for pause.For(ctx, checkInterval) {
		if r.flushed.mark(ctx, r.client, r.AwaitRead) != nil {
			return
		}
	}
}

// handOver commits what has been read, before a rebalance takes the given partitions away. It ignores errors, since at worst the
// next owner repeats some records.
func (r *reader) handOver(ctx context.Context, client *kgo.Client, partitions []int32) {
	wait, cancel := context.WithTimeout(ctx, handoverWait)
	defer cancel()
	_ = r.flushed.mark(wait, client, r.AwaitRead)
	r.flushed.forget(partitions...)
	_ = client.CommitMarkedOffsets(ctx)
}
