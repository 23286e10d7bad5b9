package records

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// wantBytes is what a round fetches of one partition.
const wantBytes = 2 << 20

// A source has the records. Tests use one that has them in memory.
type source interface {
	// fetch answers each want. It may give any of them fewer batches than it asks for, or none. They are valid until release.
	fetch(ctx context.Context, wants []want) (_ []fetched, release func(), _ error)
	// offsetAt returns the offset of the first record at or after a time, or the head if there is none.
	offsetAt(ctx context.Context, p Partition, millis int64) (ledger.Offset, error)
}

// A want asks for the batches that cover [from, to). If from is in a gap, it gets the next batch even if that is past to.
type want struct {
	Partition
	from, to ledger.Offset
}

type fetched struct {
	batches []placed
	start   ledger.Offset // Where the log starts now. If that is past the want's offset, there are no batches.
	err     error
}

// placed is a batch with its offsets, its partition, and what has become of its transaction.
type placed struct {
	ledger.LogBatch
	partition int
	fate      string
}

// stored is the source of a gateway.
type stored struct {
	reader *reader.Reader
	index  *journal.Index
}

// lately stands for a request's arrival. The wants' logs are confirmed already, so a read need not wait for another refresh.
func lately() time.Time { return time.Now().Add(-time.Second / 2) }

func (s stored) fetch(ctx context.Context, wants []want) ([]fetched, func(), error) {
	f := reader.Fetch{Arrived: lately(), MaxBytes: roundBytes}
	for _, w := range wants {
		f.Wants = append(f.Wants, reader.Want{Partition: w.Partition.Partition, Offset: w.from, Until: w.to, MaxBytes: wantBytes})
	}
	results, release := s.reader.Fetch(ctx, f)
	aborted, err := s.abortedIn(ctx, wants, results)
	if err != nil {
		release()
		return nil, nil, err
	}
	answers := make([]fetched, len(wants))
	for i, res := range results {
		w := wants[i]
		answers[i].start = res.Start
		if !errors.Is(res.Err, reader.ErrWaiting) && res.Start <= w.from {
			answers[i].err = res.Err
		}
		for _, b := range res.Batches {
			answers[i].batches = append(answers[i].batches, placed{b, w.Index, fateOf(b, w.Log.Open, aborted[i])})
		}
	}
	return answers, release, nil
}

// abortedIn returns the aborted transactions among each result's batches.
func (s stored) abortedIn(ctx context.Context, wants []want, results []reader.Result) ([][]ledger.AbortedTransaction, error) {
	var asked []int
	var ranges []journal.Range
	for i, res := range results {
		if w := wants[i]; slices.ContainsFunc(res.Batches, ledger.LogBatch.Transactional) {
			asked = append(asked, i)
			ranges = append(ranges, journal.Range{Partition: w.ID, Log: w.Log, From: w.from, To: res.Batches[len(res.Batches)-1].End()})
		}
	}
	found, err := s.index.Aborted(ctx, ranges)
	aborted := make([][]ledger.AbortedTransaction, len(wants))
	for n, transactions := range found {
		aborted[asked[n]] = transactions
	}
	return aborted, err
}

func fateOf(b ledger.LogBatch, open []ledger.OpenTransaction, aborted []ledger.AbortedTransaction) string {
	has := func(t ledger.OpenTransaction) bool {
		return b.Transactional() && int64(t.Producer) == b.ProducerID() && t.First <= b.Base
	}
	switch {
	case slices.ContainsFunc(aborted, func(t ledger.AbortedTransaction) bool { return has(t.OpenTransaction) && b.Base < t.Marker }):
		return "aborted"
	case slices.ContainsFunc(open, has):
		return "open"
	}
	return ""
}

func (s stored) offsetAt(ctx context.Context, p Partition, millis int64) (ledger.Offset, error) {
	stamp, err := s.reader.FirstAtOrAfter(ctx, p.Partition, millis, lately())
	if stamp == reader.NoStamp {
		return p.Log.Head, err
	}
	return stamp.Offset, err
}
