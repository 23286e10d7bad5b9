package reader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

const (
	// A view's locations are trusted for this long after Postgres confirmed them,
	// because a slice that has been folded since may be moved and its segment deleted.
	locationTTL = time.Second
	// patience is how long a read waits for Postgres, and then for the bucket, before it fails retriably.
	patience = 3 * time.Second

	maxResponseBytes = 16 << 20
	// While responses of this many bytes are being sent, further ones get minResponseBytes each.
	maxAnsweringBytes = 128 << 20
	minResponseBytes  = 1 << 20
)

// A Fetch asks for the records of some partitions.
type Fetch struct {
	Wants   []Want
	Arrived time.Time
	// It is answered once there are MinBytes, or MaxWait after it arrived.
	MinBytes int64
	MaxWait  time.Duration
	// MaxBytes is spent in the order of Wants. The very first batch is served whatever its size.
	MaxBytes int64
	// ReadCommitted stops at each partition's stable offset, and lists the aborted transactions.
	ReadCommitted bool
}

// A Want is one partition of a Fetch.
type Want struct {
	Partition ledger.Partition
	Offset    ledger.Offset
	MaxBytes  int64
}

// A Result answers a Want with an unbroken run of batches, from the one that holds its offset.
type Result struct {
	Err                 error
	Start, Stable, Head ledger.Offset
	Batches             []ledger.Placed
	Aborted             []ledger.AbortedTransaction
}

// Fetch answers each of the wants. The caller calls release once it has sent the batches.
func (r *Reader) Fetch(ctx context.Context, f Fetch) (results []Result, release func()) {
	results, bytes := r.fetch(ctx, f)
	if slices.ContainsFunc(results, Result.overtaken) {
		r.answering.Add(-bytes)
		f.Arrived, f.MaxWait = time.Now(), 0
		results, bytes = r.fetch(ctx, f)
	}
	for _, res := range results {
		if errors.Is(res.Err, errNotIndexed) {
			r.fail("cannot locate a slice", res.Err)
		}
	}
	return results, func() { r.answering.Add(-bytes) }
}

// overtaken reports whether the compactor may have moved or dropped a slice since the fetch looked at Postgres.
func (res Result) overtaken() bool {
	return errors.Is(res.Err, bucket.ErrNotFound) || errors.Is(res.Err, errNotIndexed)
}

func (r *Reader) fetch(ctx context.Context, f Fetch) (results []Result, planned int64) {
	results = make([]Result, len(f.Wants))
	logs, err := r.await(ctx, f)
	for i, w := range f.Wants {
		if results[i].Err = err; err == nil {
			results[i] = Result{Err: check(w, logs[i]), Start: logs[i].Start, Stable: logs[i].Stable(), Head: logs[i].Head}
			logs[i].Log = f.visible(logs[i].Log)
		}
	}
	if err != nil {
		return results, 0
	}

	loading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	budget := min(f.MaxBytes, maxResponseBytes, max(maxAnsweringBytes-r.answering.Load(), minResponseBytes))
	p := r.plan(loading, f.Wants, logs, results, budget)
	r.answering.Add(p.bytes)
	r.request(slices.Concat(p.runs...))
	r.readAhead(p.ahead)

	first := true
	for i, run := range p.runs {
		budget -= r.fill(loading, &results[i], run, f.Wants[i].Offset, logs[i].Head, min(f.Wants[i].MaxBytes, budget), first)
		first = first && len(results[i].Batches) == 0
	}
	if f.ReadCommitted {
		r.listAborted(ctx, f.Wants, logs, results)
	}
	return results, p.bytes
}

func (f Fetch) visible(log ledger.Log) ledger.Log {
	if f.ReadCommitted {
		return log.Decided()
	}
	return log
}

// listAborted gives each result the aborted transactions among its batches. Without them it cannot be served.
func (r *Reader) listAborted(ctx context.Context, wants []Want, logs []metadata.LogState, results []Result) {
	var served []*Result
	var ranges []metadata.Range
	for i, w := range wants {
		if batches := results[i].Batches; len(batches) > 0 {
			served = append(served, &results[i])
			ranges = append(ranges, metadata.Range{
				Partition: w.Partition.ID, Log: logs[i].Log, From: w.Offset, To: batches[len(batches)-1].End(),
			})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	aborted, err := r.store.Aborted(ctx, ranges)
	for i, res := range served {
		if err != nil {
			*res = Result{Err: err}
		} else {
			res.Aborted = aborted[i]
		}
	}
}

func check(w Want, log metadata.LogState) error {
	if log.Err == nil && (w.Offset < log.Start || w.Offset > log.Head) {
		return ErrOutOfRange
	}
	return log.Err
}

// await returns the partitions once the fetch is to be answered. Stale views may end the wait, but the
// answer rests on a look that began after the fetch arrived. An idle fetch needs no look of its own for that:
// by the end of its wait the poll has made one.
func (r *Reader) await(ctx context.Context, f Fetch) ([]metadata.LogState, error) {
	partitions := make([]ledger.Partition, len(f.Wants))
	for i, w := range f.Wants {
		partitions[i] = w.Partition
	}
	deadline := f.Arrived.Add(f.MaxWait)
	due := func(logs []metadata.LogState) bool { return !time.Now().Before(deadline) || f.SatisfiedBy(logs) }
	var watch *metadata.Watch
	for {
		if due(r.store.Logs(partitions)) {
			if logs, err := r.Logs(ctx, partitions, f.Arrived); err != nil || due(logs) {
				return logs, err
			}
		}
		if watch == nil {
			watch = r.store.Watch(partitions)
			defer watch.Close()
			continue // Something may have come before the watch began.
		}
		select {
		case <-watch.Changed():
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Logs returns the partitions as of a look at Postgres that began after a request arrived, and a moment ago at most.
func (r *Reader) Logs(ctx context.Context, partitions []ledger.Partition, arrived time.Time) ([]metadata.LogState, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if oldest := time.Now().Add(-locationTTL); arrived.Before(oldest) {
		arrived = oldest
	}
	return r.store.ConfirmedLogs(ctx, partitions, arrived)
}

// SatisfiedBy reports whether there is an error to tell, or enough to read. A reader whose offset
// is folded is behind, and does not wait.
func (f Fetch) SatisfiedBy(logs []metadata.LogState) bool {
	var bytes int64
	for i, w := range f.Wants {
		log := f.visible(logs[i].Log)
		if check(w, logs[i]) != nil || log.Folded(w.Offset) {
			return true
		}
		for _, s := range log.RecentFrom(w.Offset) {
			if bytes += bytesFrom(s, w.Offset); bytes >= f.MinBytes {
				return true
			}
		}
	}
	return f.MinBytes <= 0 || len(f.Wants) == 0
}

// fill gives a result the run's batches in [offset, end), as far as the limit and the first unreadable slice.
func (r *Reader) fill(ctx context.Context, res *Result, run []*piece, offset, end ledger.Offset, limit int64, first bool) (bytes int64) {
	var batches []ledger.Placed
	for _, p := range run {
		var err error
		if batches, err = r.batches(ctx, batches[:0], p); err != nil {
			if len(res.Batches) == 0 {
				res.Err = err
			}
			return bytes
		}
		for _, b := range batches {
			if b.End() <= offset {
				continue
			}
			if b.Base >= end || bytes+int64(len(b.Batch)) > limit && (!first || bytes > 0) {
				return bytes
			}
			res.Batches, bytes = append(res.Batches, b), bytes+int64(len(b.Batch))
		}
	}
	return bytes
}
