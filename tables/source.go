package tables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

const (
	// One fetch asks for so many partitions and bytes at most, and for at least minWantBytes of each partition.
	fetchPartitions, fetchBytes, minWantBytes = 1024, 16 << 20, 256 << 10
	// After a fetch that got nowhere, the next waits for idlePause.
	idlePause = 20 * time.Millisecond
)

var errNotUploaded = fmt.Errorf("the newest records are still only in spools: %w", reader.ErrWaiting)

// uploaded is a [reader.Spools] for a process that calls no gateway. It reads a segment that was spooled once the bucket has it.
type uploaded struct {
	segments *segments.Store
	bucket   bucket.Bucket
}

func onlyInSpools(s segments.Segment) bool { return s.State.Spooled() && !s.Growing() }

func (uploaded) Holds(segment.Range) bool { return false }

func (u uploaded) Read(ctx context.Context, r segment.Range, _ bool, _ func([]byte) error) (data []byte, checked bool, _ error) {
	found, err := u.segments.Describe(ctx, r.Segment)
	switch s := found[r.Segment]; {
	case err != nil:
		return nil, false, err
	case s.State == segments.Abandoned:
		return nil, false, segment.ErrAbandoned
	case onlyInSpools(s):
		return nil, false, errNotUploaded
	}
	data, err = u.bucket.GetRange(ctx, r.Segment.Key(), r.Position, r.Length)
	return data, false, err
}

// A source reads an extent of a topic into an intake, from where a table's progress stands, and moves that progress along.
type source struct {
	reader   *reader.Reader
	extent   extent
	progress *progress
	intake   *intake

	pending []int // The partitions that have more to read, in the order in which they are asked for.
	stalled error // Why a partition was given up for this turn. The others go on.
}

// read reads until the extent is used up, the intake is full or the deadline has passed. After an error the intake and the progress
// no longer agree, and both must be dropped.
func (s *source) read(ctx context.Context, deadline time.Time) error {
	for i, end := range s.extent.ends {
		if s.progress.Next[i] < end {
			s.pending = append(s.pending, i)
		}
	}
	for len(s.pending) > 0 && !s.intake.full() && time.Now().Before(deadline) {
		moved, err := s.fetch(ctx)
		if err != nil {
			return err
		}
		if !moved && !s.passHoles(ctx) && !pause.For(ctx, idlePause) {
			return ctx.Err()
		}
	}
	return s.intake.flush(ctx)
}

// request returns a fetch of the first pending partitions, and which those are.
func (s *source) request() (f reader.Fetch, asked []int) {
	asked = s.pending[:min(len(s.pending), fetchPartitions)]
	// The views have had the extent since the survey, so the fetch need not wait for a refresh of its own.
	f = reader.Fetch{Arrived: time.Now().Add(-time.Second / 2), MaxBytes: fetchBytes}
	for _, i := range asked {
		f.Wants = append(f.Wants, reader.Want{
			Partition: s.extent.partitions[i], Offset: s.progress.Next[i], MaxBytes: max(fetchBytes/int64(len(asked)), minWantBytes),
		})
	}
	return f, asked
}

// passHoles moves partitions over offsets that have no batch, and reports whether any has moved. Key compaction can leave such a hole
// just before an open transaction. A read of committed records then gets nothing, so this one looks beyond them for the next batch.
func (s *source) passHoles(ctx context.Context) (moved bool) {
	f, asked := s.request()
	if len(asked) == 0 {
		return false
	}
	results, release := s.reader.Fetch(ctx, f)
	defer release()
	for n, i := range asked {
		if batches := results[n].Batches; len(batches) > 0 && batches[0].Base > s.progress.Next[i] {
			s.progress.Next[i], moved = min(batches[0].Base, s.extent.ends[i]), true
		}
	}
	return moved
}

// fetch reads some more of the first pending partitions. Those that it gets records of go to the back, so that all advance together.
func (s *source) fetch(ctx context.Context) (moved bool, _ error) {
	f, asked := s.request()
	f.ReadCommitted = true
	results, release := s.reader.Fetch(ctx, f)
	defer release()
	var waiting, served []int
	for n, i := range asked {
		res := results[n]
		if err := s.digest(ctx, i, &res); err != nil {
			return false, err
		}
		advanced := s.progress.Next[i] > f.Wants[n].Offset
		moved = moved || advanced
		switch {
		case s.progress.Next[i] >= s.extent.ends[i]:
		case res.Err != nil && (!errors.Is(res.Err, reader.ErrWaiting) || errors.Is(res.Err, errNotUploaded)):
			if s.stalled == nil || errors.Is(s.stalled, errNotUploaded) {
				s.stalled = fmt.Errorf("read partition %d at offset %d: %w", i, s.progress.Next[i], res.Err)
			}
		case advanced:
			served = append(served, i)
		default:
			waiting = append(waiting, i)
		}
	}
	s.pending = slices.Concat(waiting, s.pending[len(asked):], served)
	return moved, nil
}

// digest moves one partition through its result. It sets the result's error if a batch is damaged, and clears it if it has dealt with it.
func (s *source) digest(ctx context.Context, partition int, res *reader.Result) error {
	next, end := &s.progress.Next[partition], s.extent.ends[partition]
	if errors.Is(res.Err, reader.ErrOutOfRange) && *next < res.Start {
		start := min(res.Start, end)
		s.progress.Expired += int64(ledger.Distance(max(*next, s.extent.origins[partition]), start))
		*next, res.Err = start, nil
	}
	for _, b := range res.Batches {
		if b.Control() || b.Count() == 0 || isAborted(b, res.Aborted) {
			*next = min(b.End(), end)
			continue
		}
		for to := min(b.End(), end); *next < to; {
			if s.intake.full() {
				return nil
			}
			var damage error
			if *next, damage = s.intake.take(int32(partition), b, *next, to); damage != nil {
				res.Err = damage
				return nil
			}
			if err := s.intake.makeRoom(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func isAborted(b ledger.LogBatch, aborted []ledger.AbortedTransaction) bool {
	return b.Transactional() && slices.ContainsFunc(aborted, func(t ledger.AbortedTransaction) bool {
		return int64(t.Producer) == b.ProducerID() && t.First <= b.Base && b.Base < t.Marker
	})
}
