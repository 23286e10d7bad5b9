package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

const (
	// lookupsPerQuery partitions are located at a time, so that none is located once the budget is spent.
	lookupsPerQuery = 128
	// maxSegmentsPerFetch bounds the GETs of a fetch that is behind on partitions with tiny slices.
	maxSegmentsPerFetch = 256

	// maxMergedPerFetch bounds the bytes of merged slices that a fetch loads. They are larger than what it takes of
	// each, and those of too many partitions would push each other out of the cache before their rest was read.
	maxMergedPerFetch = 24 << 20

	readAheadBytes  = 4 << 20 // For each partition.
	readAheadSlices = 16
)

var errNotIndexed = errors.New("not in the index")

// A plan is the slices that a fetch will load.
type plan struct {
	runs     [][]*piece // One for each want.
	ahead    []*piece
	bytes    int64 // About how much of the runs will be served.
	merged   int64 // Of merged slices that are not yet in memory.
	segments map[segment.ID]bool
}

// plan spends the budget in the order of the wants. It sets the error of a result that it cannot locate.
func (r *Reader) plan(ctx context.Context, wants []Want, logs []metadata.LogState, results []Result, budget int64) *plan {
	p := &plan{runs: make([][]*piece, len(wants)), segments: map[segment.ID]bool{}}
	readable := func(i int) bool { return results[i].Err == nil && wants[i].Offset < logs[i].Head }
	var located [][]ledger.Slice // For the next wants that are folded.
	var err error
	for i, w := range wants {
		limit := min(w.MaxBytes, budget-p.bytes)
		if p.bytes > 0 && budget <= p.bytes {
			break
		}
		if !readable(i) {
			continue
		}
		if !logs[i].Folded(w.Offset) {
			p.take(i, logs[i].RecentFrom(w.Offset), w.Offset, limit)
			continue
		}
		if len(located) == 0 && err == nil {
			var lookups []metadata.Lookup
			for j := i; j < len(wants) && len(lookups) < lookupsPerQuery; j++ {
				if readable(j) && logs[j].Folded(wants[j].Offset) {
					lookups = append(lookups, metadata.Lookup{
						Partition: wants[j].Partition.ID, Log: logs[j].Log, Offset: wants[j].Offset,
						Bytes: min(wants[j].MaxBytes, budget-p.bytes) + readAheadBytes/int64(1+len(lookups)),
					})
				}
			}
			located, err = r.store.Locate(ctx, lookups)
		}
		if results[i].Err = err; err != nil {
			continue
		}
		run := slices.DeleteFunc(slices.Clone(located[0]), func(s ledger.Slice) bool { return !s.Reaches(w.Offset) })
		if len(located[0]) == 0 {
			results[i].Err = fmt.Errorf("offset %d of partition %d is %w", w.Offset, w.Partition.ID, errNotIndexed)
		}
		if located = located[1:]; len(run) == 0 {
			continue
		}
		if run[0].Merged && !r.holds(run[0]) {
			if p.merged >= maxMergedPerFetch {
				continue
			}
			p.merged += run[0].Length
		}
		p.lookAhead(p.take(i, run, w.Offset, limit))
	}
	return p
}

// take plans the start of a run for want i, and returns the rest.
func (p *plan) take(i int, run []ledger.Slice, offset ledger.Offset, limit int64) (rest []ledger.Slice) {
	var bytes int64
	for ; len(run) > 0 && (bytes < limit || p.bytes+bytes == 0); run = run[1:] {
		if !p.segments[run[0].Segment] && len(p.segments) >= maxSegmentsPerFetch && bytes > 0 {
			break
		}
		p.segments[run[0].Segment] = true
		p.runs[i] = append(p.runs[i], &piece{Slice: run[0]})
		bytes += bytesFrom(run[0], offset)
	}
	p.bytes += min(bytes, max(limit, 1))
	return run
}

func (p *plan) lookAhead(rest []ledger.Slice) {
	var bytes int64
	for _, s := range rest[:min(len(rest), readAheadSlices)] {
		p.ahead = append(p.ahead, &piece{Slice: s})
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
	return max(1, s.Length*int64(s.End-offset)/int64(s.End-s.Start))
}
