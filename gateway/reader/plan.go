package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

const (
	// lookupsPerQuery is how many partitions one query locates. The rest wait for a later query, which is never made if the
	// fetch's budget is spent by then.
	lookupsPerQuery = 128
	// maxSegmentsPerFetch bounds the GETs of a fetch that is behind on partitions with tiny slices.
	maxSegmentsPerFetch = 256

	// maxLargePerFetch bounds the bytes of large slices that one fetch starts to load. A slice is large if the fetch takes only a
	// part of it. The rest of it has to stay in memory for the next fetches, and other readers need room too.
	maxLargePerFetch = 24 << 20

	readAheadBytes  = 4 << 20 // For each partition.
	readAheadSlices = 16
)

var errNotIndexed = errors.New("not in the index")

// A plan is the slices that a fetch will load.
type plan struct {
	runs     [][]*piece // One for each want.
	ahead    []*piece
	bytes    int64 // About how much of the runs will be served.
	large    int64 // The bytes of the large slices in the runs that were not yet in memory.
	segments map[segment.ID]bool
}

// plan chooses the slices to load, within a budget of bytes. It takes the wants that order lists, each of which has records to
// read. If it cannot locate a want's slices, it sets the error of that want's result.
func (r *Reader) plan(ctx context.Context, wants []Want, order []int, logs []journal.LogState, results []Result, budget int64) *plan {
	p := &plan{runs: make([][]*piece, len(wants)), segments: map[segment.ID]bool{}}
	var located [][]ledger.Slice // The slices from the index for the next wants whose offsets are folded.
	var err error
	for n, i := range order {
		w := wants[i]
		limit := min(w.MaxBytes, budget-p.bytes)
		if p.bytes > 0 && budget <= p.bytes {
			break
		}
		if !logs[i].Folded(w.Offset) {
			if run := logs[i].RecentFrom(w.Offset); r.mayBegin(p, run, limit) {
				p.take(i, w, run, limit)
			}
			continue
		}
		if len(located) == 0 && err == nil {
			var lookups []journal.Lookup
			for _, j := range order[n:] {
				if len(lookups) == lookupsPerQuery {
					break
				}
				if logs[j].Folded(wants[j].Offset) {
					lookups = append(lookups, journal.Lookup{
						Partition: wants[j].Partition.ID, Log: logs[j].Log, Offset: wants[j].Offset,
						Bytes: min(wants[j].MaxBytes, budget-p.bytes) + readAheadBytes/int64(1+len(lookups)),
					})
				}
			}
			located, err = r.cfg.Index.Locate(ctx, lookups)
		}
		results[i].Err = err
		if err != nil {
			continue
		}
		run := slices.DeleteFunc(slices.Clone(located[0]), func(s ledger.Slice) bool { return !s.Reaches(w.Offset) })
		if len(located[0]) == 0 {
			results[i].Err = fmt.Errorf("offset %d of partition %d is %w", w.Offset, w.Partition.ID, errNotIndexed)
		}
		located = located[1:]
		if r.mayBegin(p, run, limit) {
			p.lookAhead(w, p.take(i, w, run, limit))
		}
	}
	return p
}

// mayBegin reports whether the plan can afford a run's first slice, of which the fetch takes about limit bytes. If it accepts a
// large slice that is not yet in memory, it counts that in p.large.
func (r *Reader) mayBegin(p *plan, run []ledger.Slice, limit int64) bool {
	switch {
	case len(run) == 0:
		return false
	case run[0].Length <= limit || r.hasRoomFor(run[0]):
		return true
	case p.large >= maxLargePerFetch:
		return false
	}
	p.large += run[0].Length
	return true
}

// take adds about limit bytes from the start of a run to the plan for w, the want with index i. It returns the rest of the run.
func (p *plan) take(i int, w Want, run []ledger.Slice, limit int64) (rest []ledger.Slice) {
	var bytes int64
	for ; len(run) > 0 && (bytes < limit || p.bytes+bytes == 0); run = run[1:] {
		if !p.segments[run[0].Segment] && len(p.segments) >= maxSegmentsPerFetch && bytes > 0 {
			break
		}
		p.segments[run[0].Segment] = true
		p.runs[i] = append(p.runs[i], newPiece(w.Partition.ID, run[0], w.Offset))
		bytes += bytesFrom(run[0], w.Offset)
	}
	p.bytes += min(bytes, max(limit, 1))
	return run
}

func (p *plan) lookAhead(w Want, rest []ledger.Slice) {
	var bytes int64
	for _, s := range rest[:min(len(rest), readAheadSlices)] {
		p.ahead = append(p.ahead, newPiece(w.Partition.ID, s, w.Offset))
		if bytes += s.Length; bytes >= readAheadBytes {
			return
		}
	}
}

// bytesFrom estimates how much of a slice lies at or after offset.
func bytesFrom(s ledger.Slice, offset ledger.Offset) int64 {
	if offset <= s.Start {
		return s.Length
	}
	// A slice with a gap in it has so many offsets that the product would overflow an integer.
	return max(1, int64(float64(s.Length)*float64(s.End-offset)/float64(s.End-s.Start)))
}
