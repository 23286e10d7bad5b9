package reader

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

const (
	// locationTTL is how long the location of a slice is trusted after Postgres confirmed it. Once the slice is folded, the
	// compactor may move it and delete its segment.
	locationTTL = time.Second
	// readTimeout is how long a read waits for Postgres, and then for the bucket, before it fails retriably.
	readTimeout = 3 * time.Second

	maxResponseBytes = 16 << 20
	// While the responses that are being sent add up to maxAnsweringBytes, each further response gets only minResponseBytes.
	maxAnsweringBytes = 128 << 20
	minResponseBytes  = 1 << 20
)

// A Fetch asks for the records of some partitions.
type Fetch struct {
	Wants   []Want
	Arrived time.Time
	// The fetch is answered once there are MinBytes to read, or MaxWait after it arrived.
	MinBytes int64
	MaxWait  time.Duration
	// MaxBytes is spent in the order of Wants, except that a partition moves up if an earlier fetch left its bytes in memory, and
	// that partitions which are behind on unmerged slices get the oldest of those first. The first batch of the whole fetch is served
	// whatever its size.
	MaxBytes int64
	// ReadCommitted stops at each partition's stable offset, and lists the aborted transactions.
	ReadCommitted bool
}

// A Want is one partition of a Fetch.
type Want struct {
	Partition ledger.Partition
	Offset    ledger.Offset
	MaxBytes  int64
	Until     ledger.Offset // Unless it is 0, no batch but the first is served that begins at or after it.
	// Mirrored says that an offset beyond the head is not out of range, since the mirror may yet bring it.
	Mirrored bool
}

// A Result answers a Want with an unbroken run of batches, from the one that holds its offset.
type Result struct {
	Err                 error
	Start, Stable, Head ledger.Offset
	Batches             []ledger.LogBatch // They point into the cache, and their append times are still to be written in.
	Aborted             []ledger.AbortedTransaction

	unreadable bool // Err says why the bytes of the first slice could not be had.
}

// Fetch answers each of the wants. The batches occupy room in the cache, which other readers may be waiting for, until the caller
// calls release. It is safe to call release more than once.
func (r *Reader) Fetch(ctx context.Context, f Fetch) (results []Result, release func()) {
	results, release = r.fetch(ctx, f)
	if slices.ContainsFunc(results, Result.overtaken) {
		release()
		for i, res := range results {
			if res.overtaken() {
				r.located.forget(f.Wants[i].Partition.ID)
			}
		}
		f.Arrived, f.MaxWait = time.Now(), 0
		results, release = r.fetch(ctx, f)
	}
	for i, res := range results {
		if res.unreadable {
			r.stalls.note(f.Wants[i])
		}
		if errors.Is(res.Err, errNotIndexed) {
			r.fail("cannot locate a slice", res.Err)
		}
	}
	return results, release
}

// overtaken reports whether the compactor may have moved or dropped a slice since the fetch confirmed its logs with Postgres.
func (res Result) overtaken() bool {
	return errors.Is(res.Err, bucket.ErrNotFound) || errors.Is(res.Err, errNotIndexed)
}

func (r *Reader) fetch(ctx context.Context, f Fetch) (results []Result, release func()) {
	results = make([]Result, len(f.Wants))
	logs, err := r.awaitWants(ctx, f)
	for i, w := range f.Wants {
		results[i].Err = err
		if err == nil {
			results[i] = Result{Err: check(w, logs[i]), Start: logs[i].Start, Stable: logs[i].Stable(), Head: logs[i].Head}
			logs[i].Log = f.visible(logs[i].Log)
		}
	}
	if err != nil {
		return results, func() {}
	}
	release = r.serve(ctx, f, logs, results)
	if f.ReadCommitted {
		r.listAborted(ctx, f.Wants, logs, results)
	}
	return results, release
}

// serve locates and loads the records of each want, and puts the batches into its result.
func (r *Reader) serve(ctx context.Context, f Fetch, logs []journal.LogState, results []Result) (release func()) {
	budget := min(f.MaxBytes, maxResponseBytes, max(maxAnsweringBytes-r.answering.Load(), minResponseBytes))
	readable := func(i int) bool { return results[i].Err == nil && f.Wants[i].Offset < logs[i].Head }
	order := r.resumedFirst(f.Wants, readable, budget)
	locating, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	located, held := r.locate(locating, f, order, logs, results, budget)
	p := r.plan(f.Wants, order, located, budget)
	ready := r.takeTurn(ctx, p.runs, p.along)
	r.readAhead(p.ahead)

	loading, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var bytes int64
	for _, i := range order {
		if len(ready[i]) == 0 && len(p.runs[i]) > 0 {
			results[i].Err = ErrWaiting
		}
		w := f.Wants[i]
		bytes += r.fill(loading, &results[i], ready[i], fillLimits{
			from: w.Offset, to: logs[i].Head, until: w.Until, maxBytes: min(w.MaxBytes, budget-bytes), atLeastOne: bytes == 0,
		})
	}

	pieces := slices.Concat(p.runs...)
	r.release(slices.DeleteFunc(slices.Concat(pieces, p.along), func(p *piece) bool { return p.served }))
	r.answering.Add(bytes)
	return sync.OnceFunc(func() {
		r.answering.Add(-bytes)
		r.held.add(-held)
		r.release(pieces)
	})
}

func (f Fetch) visible(log ledger.Log) ledger.Log {
	if f.ReadCommitted {
		return log.Decided()
	}
	return log
}

// listAborted gives each result the aborted transactions among its batches. If they cannot be read, the result fails, since its
// consumer would take aborted records for committed ones.
func (r *Reader) listAborted(ctx context.Context, wants []Want, logs []journal.LogState, results []Result) {
	var served []*Result
	var ranges []journal.Range
	for i, w := range wants {
		if batches := results[i].Batches; len(batches) > 0 {
			served = append(served, &results[i])
			ranges = append(ranges, journal.Range{
				Partition: w.Partition.ID, Log: logs[i].Log, From: w.Offset, To: batches[len(batches)-1].End(),
			})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	aborted, err := r.cfg.Index.Aborted(ctx, ranges)
	for i, res := range served {
		if err != nil {
			*res = Result{Err: err}
		} else {
			res.Aborted = aborted[i]
		}
	}
}

func check(w Want, log journal.LogState) error {
	if log.Err == nil && (w.Offset < log.Start || w.Offset > log.Head && !w.Mirrored) {
		return ErrOutOfRange
	}
	return log.Err
}

// Logs returns the partitions' logs from a refresh that began after a request arrived, and no more than locationTTL ago.
func (r *Reader) Logs(ctx context.Context, partitions []ledger.Partition, arrived time.Time) ([]journal.LogState, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if oldest := time.Now().Add(-locationTTL); arrived.Before(oldest) {
		arrived = oldest
	}
	return r.cfg.Views.ConfirmedLogs(ctx, partitions, arrived)
}

// SatisfiedBy reports whether the fetch can stop waiting, because there is an error to return or enough to read. A fetch of an
// offset that is already folded never waits, since its reader is behind.
func (f Fetch) SatisfiedBy(logs []journal.LogState) bool {
	var bytes int64
	for i, w := range f.Wants {
		log := f.visible(logs[i].Log)
		if check(w, logs[i]) != nil || log.Folded(w.Offset) {
			return true
		}
		for _, s := range log.RecentFrom(w.Offset) {
			if bytes += bytesFrom(&s, w.Offset); bytes >= f.MinBytes {
				return true
			}
		}
	}
	return f.MinBytes <= 0 || len(f.Wants) == 0
}

type fillLimits struct {
	from, to   ledger.Offset // [from, to)
	until      ledger.Offset // See Want.Until.
	maxBytes   int64
	atLeastOne bool // Serve the first batch even if it is over maxBytes.
}

// fill appends a run's batches to a result. It stops at the limits, or before the first slice that cannot be read.
func (r *Reader) fill(ctx context.Context, res *Result, run []*piece, limits fillLimits) (bytes int64) {
	batches := make([]ledger.LogBatch, 0, 8)
	res.Batches = slices.Grow(res.Batches, len(run))
	for _, p := range run {
		var err error
		if batches, err = r.batches(ctx, batches[:0], p); err != nil {
			if len(res.Batches) == 0 {
				res.Err, res.unreadable = err, !errors.Is(err, ErrWaiting) && !errors.Is(err, context.Canceled)
			}
			return bytes
		}
		for _, b := range batches {
			if b.End() <= limits.from {
				continue
			}
			if limits.until > 0 && b.Base >= limits.until && len(res.Batches) > 0 {
				return bytes
			}
			if b.Base >= limits.to || bytes+int64(len(b.Batch)) > limits.maxBytes && (!limits.atLeastOne || bytes > 0) {
				return bytes
			}
			res.Batches, bytes = append(res.Batches, b), bytes+int64(len(b.Batch))
			p.served, p.next.offset = true, b.End()
		}
	}
	return bytes
}
