package topic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	pollWait  = 100 * time.Millisecond
	fetchWait = 500 * time.Millisecond
	// checkInterval is how often the periodic checks run. A reader checks for what polling does not tell it, which is new partitions
	// and offsets without a record, and it commits. A writer checks that it is being answered.
	checkInterval = time.Second
)

// A Sink takes records.
type Sink interface {
	Add(*kgo.Record) error
	Flush() error
}

// A Search picks records, and is told how far a read that has an end has come, in offsets.
type Search interface {
	Keeps(*kgo.Record) (bool, error)
	Begin(stage string, total int64)
	Advance(offsets int64)
}

// A Read is one pass over a log.
type Read struct {
	Options   []kgo.Opt // How to connect.
	Log       Log
	From      Offsets // The partitions to read, and where to begin. A group's committed offsets win over these.
	Until     Offsets // Where to stop. With nil, the read follows the log.
	Committed bool    // Leave out aborted and open transactions.
	Count     int64   // Stop after so many records, unless it is 0.
	Search    Search  // If it is set, only the records that it keeps are taken and counted. A group would commit the others too.

	Group string
	// AwaitRead returns nil once everything that the sink had flushed before the call has been read from it. Only then are those
	// records committed or accepted for the group. It is called from other goroutines.
	AwaitRead func(context.Context) error
}

type reader struct {
	Read
	client   *kgo.Client
	sink     Sink
	progress *progress
	flushed  flushed
	taken    int64
}

// Run gives the sink each record, in order within its partition.
func (r Read) Run(ctx context.Context, sink Sink) error {
	if r.Search != nil {
		r.Search.Begin("Searching", span(r.From, r.Until))
	}
	return r.run(ctx, sink)
}

func (r Read) run(ctx context.Context, sink Sink) (err error) {
	r.From = maps.Clone(r.From) // New partitions are added to it.
	rd := &reader{Read: r, sink: sink, progress: newProgress(r), flushed: flushed{newest: map[int32]*kgo.Record{}}}
	if rd.progress.finished() {
		return nil
	}
	if rd.client, err = kgo.NewClient(slices.Concat(r.Options, rd.options())...); err != nil {
		return err
	}
	defer rd.client.Close()
	if r.Group != "" {
		return rd.pollAndCommit(ctx)
	}
	return rd.poll(ctx)
}

func (r *reader) options() []kgo.Opt {
	// Transaction markers are kept, because the last offset to read may be a marker's, and the read must see it to know that it is
	// done.
	options := []kgo.Opt{kgo.KeepControlRecords(), kgo.FetchMaxWait(fetchWait), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())}
	if r.Committed {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if r.Group == "" {
		return append(options, r.directOptions())
	}
	return append(options, r.groupOptions()...)
}

func (r *reader) directOptions() kgo.Opt {
	offsets := map[int32]kgo.Offset{}
	for p, from := range r.From {
		if r.Until == nil || from < r.Until[p] {
			offsets[p] = kgo.NewOffset().At(from)
		}
	}
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.Log.Name: offsets})
}

func (r *reader) groupOptions() []kgo.Opt {
	name := r.Log.Name
	return []kgo.Opt{
		kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(name), kgo.MetadataMaxAge(10 * checkInterval),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(checkInterval),
		// Prefer the range balancer. Under a cooperative one, a new member's first assignment is empty, which would look as if there
		// were nothing to read.
		kgo.Balancers(kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, given map[string][]int32) {
			r.progress.assign(given[name], r.From)
		}),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, committed map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for p, o := range committed[name] {
				r.progress.advance(p, o.EpochOffset().Offset)
			}
			return committed, nil
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, taken map[string][]int32) {
			r.progress.revoke(taken[name])
			r.handOver(ctx, client, taken[name])
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
			r.progress.revoke(taken[name])
			r.flushed.forget(taken[name]...)
		}),
	}
}

func (r *reader) counted() bool { return r.Count > 0 && r.taken == r.Count }

func (r *reader) poll(ctx context.Context) error {
	heard, checked := time.Now(), time.Now()
	for !r.progress.finished() && !r.counted() {
		wait, cancel := context.WithTimeout(ctx, pollWait)
		fetches := r.client.PollFetches(wait)
		cancel()
		if ctx.Err() != nil {
			return ErrInterrupted
		}
		if err := r.failure(fetches); err != nil {
			return err
		}
		if err := r.deliver(fetches); err != nil {
			return err
		}
		if r.Search != nil {
			r.Search.Advance(r.progress.newlyPassed())
		}
		if !fetches.Empty() {
			heard = time.Now()
		}
		if time.Since(checked) < checkInterval {
			continue
		}
		var err error
		if r.Until == nil {
			err = r.addNewPartitions(ctx)
		} else if time.Since(heard) >= checkInterval {
			err = r.skipUnreadable(ctx)
		}
		if errors.Is(err, ErrMissing) || err != nil && r.Until != nil && time.Since(heard) > stallTimeout {
			return err
		}
		checked = time.Now()
	}
	return nil
}

// failure returns the first error in the fetches that the client will not recover from by itself.
func (r Read) failure(fetches kgo.Fetches) error {
	for _, f := range fetches.Errors() {
		_, ofGroup := errors.AsType[*kgo.ErrGroupSession](f.Err)
		code, coded := errors.AsType[*kerr.Error](f.Err)
		switch {
		case errors.Is(f.Err, context.DeadlineExceeded), errors.Is(f.Err, context.Canceled):
		case !ofGroup:
			return Explain(r.Log.Name, f.Err)
		case coded && !code.Retriable && code != kerr.UnknownMemberID && code != kerr.IllegalGeneration:
			return fmt.Errorf("group %q: %w", r.Group, code)
		}
	}
	return nil
}

func (r *reader) deliver(fetches kgo.Fetches) error {
	newest := map[int32]*kgo.Record{}
	for record := range fetches.RecordsAll() {
		if r.counted() {
			break
		}
		r.progress.advance(record.Partition, record.Offset+1)
		// Skip records outside the range. Some can come before From, because the client starts at the stable offset if it is asked
		// for a later one.
		if record.Offset < r.From[record.Partition] || r.Until != nil && record.Offset >= r.Until[record.Partition] {
			continue
		}
		newest[record.Partition] = record
		keeps, err := r.keeps(record)
		if err != nil {
			return err
		}
		if !keeps {
			continue
		}
		if err := r.sink.Add(record); err != nil {
			return err
		}
		r.taken++
	}
	if err := r.sink.Flush(); err != nil {
		return err
	}
	if r.Group != "" {
		r.flushed.add(newest)
	} else if r.Until != nil {
		r.pauseFinished(fetches)
	}
	return nil
}

func (r *reader) keeps(record *kgo.Record) (bool, error) {
	if record.Attrs.IsControl() || r.Search == nil {
		return !record.Attrs.IsControl(), nil
	}
	return r.Search.Keeps(record)
}

// pauseFinished stops fetching the partitions that have reached their end. The rest of them would only be thrown away.
func (r *reader) pauseFinished(fetches kgo.Fetches) {
	left := r.progress.left()
	var finished []int32
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if _, unfinished := left[p.Partition]; !unfinished && len(p.Records) > 0 {
			finished = append(finished, p.Partition)
		}
	})
	if len(finished) > 0 {
		r.client.PauseFetchPartitions(map[string][]int32{r.Log.Name: finished})
	}
}

func (r *reader) addNewPartitions(ctx context.Context) error {
	detail, err := Lookup(ctx, kadm.NewClient(r.client), r.Log.Name)
	if err != nil || r.Group != "" || r.Log.narrowed {
		return err
	}
	added := map[int32]kgo.Offset{}
	for p := range detail.Partitions {
		if _, known := r.From[p]; !known {
			r.From[p], added[p] = 0, kgo.NewOffset().AtStart()
		}
	}
	if len(added) > 0 {
		r.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.Log.Name: added})
	}
	return nil
}
