package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/groupadmin"
	"github.com/silt/silt/internal/pause"
)

const (
	// takeBatch is how many records a member of a share group asks for at a time.
	takeBatch = 500
	// Locks are renewed after a third of their time, within these bounds.
	minRenewInterval, maxRenewInterval = 100 * time.Millisecond, 5 * time.Second
	// assignmentWait is longer than two heartbeats, after which a new member has been given its partitions.
	assignmentWait = 12 * time.Second
)

// A taker is a member of a share group.
type taker struct {
	Read
	client *kgo.Client
	sink   Sink
	warn   func(error)
	taken  int64

	mu      sync.Mutex
	refusal error // The first failure of an acknowledgement since the last flush.
}

// Take is Run for a share group, which decides where to begin, so From is not used. It accepts a record only once that has been read
// from the sink, and releases the others as it ends. With Until, it ends when the group has finished every record before those
// offsets, whichever member took them.
//
// If an acknowledgement fails, the records come again, so Take tells warn and goes on.
func (r Read) Take(ctx context.Context, sink Sink, warn func(error)) (err error) {
	t := &taker{Read: r, sink: sink, warn: warn}
	// The strict limit also stops the client from fetching ahead. Each record that it fetched in vain would use up a delivery.
	t.client, err = kgo.NewClient(slices.Concat(r.Options, []kgo.Opt{
		kgo.ShareGroup(r.Group), kgo.ConsumeTopics(r.Log.Name), kgo.FetchMaxWait(pollWait), kgo.ShareAckCallback(t.answered),
		kgo.ShareMaxRecords(int32(min(cmp.Or(r.Count, takeBatch), takeBatch))), kgo.ShareMaxRecordsStrict(),
	})...)
	if err != nil {
		return err
	}
	defer t.client.Close()
	return t.poll(ctx)
}

func (t *taker) counted() bool { return t.Count > 0 && t.taken == t.Count }

func (t *taker) poll(ctx context.Context) error {
	heard, checked, answered := time.Now(), time.Now(), time.Now()
	for !t.counted() {
		wait, cancel := context.WithTimeout(ctx, fetchWait)
		// A poll accepts whatever the previous poll returned, so never poll again after deliver has failed.
		fetches := t.client.PollRecords(wait, int(t.Count-min(t.taken, t.Count)))
		cancel()
		if ctx.Err() != nil {
			return ErrInterrupted
		}
		if err := t.failure(fetches); err != nil {
			return err
		}
		if !fetches.Empty() {
			if err := t.deliver(ctx, fetches.Records()); err != nil {
				return err
			}
			heard = time.Now()
		}
		if time.Since(checked) < checkInterval {
			continue
		}
		finished, err := t.finished(ctx, time.Since(heard))
		checked = time.Now()
		if err == nil {
			answered = checked
		}
		if finished || errors.Is(err, ErrMissing) || t.Until != nil && time.Since(answered) > stallTimeout {
			return err
		}
	}
	return nil
}

// deliver gives records to the sink, and accepts them once they have been read from it.
func (t *taker) deliver(ctx context.Context, records []*kgo.Record) error {
	writing, written := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	interval := min(max(time.Until(records[0].AcquisitionDeadline())/3, minRenewInterval), maxRenewInterval)
	renewing.Go(func() {
		for pause.For(writing, interval) {
			_ = t.acknowledge(ctx, kgo.AckRenew, records) // If a lock is lost, accepting its record fails too.
		}
	})
	err := t.write(ctx, records)
	written()
	renewing.Wait()
	if err != nil {
		return err
	}
	t.taken += int64(len(records))
	if err := t.acknowledge(ctx, kgo.AckAccept, records); err != nil {
		err = fmt.Errorf("group %q may get some printed records again, since they were not accepted: %w", t.Group, err)
		if t.counted() {
			return err
		}
		t.warn(err)
	}
	return nil
}

func (t *taker) write(ctx context.Context, records []*kgo.Record) error {
	for _, record := range records {
		if err := t.sink.Add(record); err != nil {
			return err
		}
	}
	if err := t.sink.Flush(); err != nil {
		return err
	}
	return t.AwaitRead(ctx)
}

// acknowledge waits for the answer, even after an interrupt.
func (t *taker) acknowledge(ctx context.Context, status kgo.AckStatus, records []*kgo.Record) error {
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
	defer cancel()
	t.client.MarkAcks(status, records...)
	err := t.client.FlushAcks(lasting)
	t.mu.Lock()
	defer t.mu.Unlock()
	err, t.refusal = cmp.Or(t.refusal, err), nil
	return err
}

func (t *taker) answered(_ *kgo.Client, results kgo.ShareAckResults) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusal = cmp.Or(t.refusal, results.Error())
}

// finished reports whether the group has finished every record before Until. Even without Until, it fails if the topic has gone.
func (t *taker) finished(ctx context.Context, idle time.Duration) (bool, error) {
	admin := kadm.NewClient(t.client)
	if _, err := Lookup(ctx, admin, t.Log.Name); err != nil || t.Until == nil {
		return false, err
	}
	oldest, err := list(ctx, admin.ListStartOffsets, t.Log.Name)
	if err != nil {
		return false, err
	}
	starts, err := groupadmin.ShareProgress(ctx, admin, t.Group, t.Log.Name)
	if err != nil {
		return false, fmt.Errorf("group %q: %w", t.Group, err)
	}
	for p, until := range t.Until {
		// A group that begins at the end may have no start offset until it has acknowledged a record.
		start, known := starts[p]
		if max(start, oldest[p]) < until && (known || idle < assignmentWait) {
			return false, nil
		}
	}
	return true, nil
}
