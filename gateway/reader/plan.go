package reader

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	// maxSegmentsPerFetch bounds the GETs of a fetch that is behind on partitions with tiny slices.
	maxSegmentsPerFetch = 256

	// maxLargePerFetch bounds the bytes of large slices that one fetch starts to load. A slice is large if the fetch takes only a
	// part of it. The rest of it has to stay in memory for the next fetches, and other readers need room too.
	maxLargePerFetch = 24 << 20

	readAheadBytes  = 4 << 20 // For each partition.
	readAheadSlices = 16
)

// A plan is the slices that a fetch will load.
type plan struct {
	runs     [][]*piece // What it serves, for each want.
	along    []*piece   // What its next fetches will want of the segments that a sweep serves from.
	ahead    []*piece   // What is loaded only if there is room to spare.
	bytes    int64      // About how much of the runs will be served.
	large    int64      // The bytes of the large slices in the runs that were not yet in memory.
	segments map[segment.ID]bool
}

// A cursor is how far a plan has got in one want's slices.
type cursor struct {
	Want
	index int // Of the want.
	rest  []ledger.Slice
	taken int64 // About how many bytes the plan serves of it.
}

// plan chooses the slices to load, within a budget of bytes. It takes the wants that order lists, and located has their slices.
// It fills one want after another, except for those that it sweeps. If it sweeps any, the others get half of the budget at most.
func (r *Reader) plan(wants []Want, order []int, located [][]ledger.Slice, budget int64) *plan {
	p := &plan{runs: make([][]*piece, len(wants)), segments: map[segment.ID]bool{}}
	cursors := make([]cursor, len(order))
	for n, i := range order {
		cursors[n] = cursor{Want: wants[i], index: i, rest: located[i]}
	}
	swept, inTurn := r.chooseSwept(cursors)
	if len(swept) == 0 {
		r.planInTurn(p, inTurn, budget)
		return p
	}
	if first := swept[0]; first.index == order[0] {
		p.take(first, budget) // The first want is always served, however far it is ahead of the others.
	}
	r.planInTurn(p, inTurn, budget/2)
	p.sweep(swept, budget, r.window(budget))
	return p
}

func (r *Reader) planInTurn(p *plan, cursors []*cursor, budget int64) {
	for _, c := range cursors {
		if p.bytes > 0 && budget <= p.bytes {
			return
		}
		if !r.mayBegin(p, c.rest, min(c.MaxBytes, budget-p.bytes)) {
			continue
		}
		for p.affords(c, budget) && (c.taken == 0 || p.segments[c.rest[0].Segment] || len(p.segments) < maxSegmentsPerFetch) {
			p.segments[c.rest[0].Segment] = true
			p.take(c, budget)
		}
		for n, bytes := 0, int64(0); len(c.rest) > 0 && n < readAheadSlices && bytes < readAheadBytes; n++ {
			bytes += c.rest[0].Length
			p.ahead = append(p.ahead, c.advance())
		}
	}
}

// mayBegin reports whether the plan can afford a run's first slice, of which the fetch takes about limit bytes. If it accepts a
// large slice that is not yet in memory, it counts that in p.large.
func (r *Reader) mayBegin(p *plan, run []ledger.Slice, limit int64) bool {
	switch {
	case len(run) == 0:
		return false
	case run[0].Length <= limit || r.hasRoomFor(&run[0]):
		return true
	case p.large >= maxLargePerFetch:
		return false
	}
	p.large += run[0].Length
	return true
}

// affords reports whether the cursor has a next slice, and the fetch can serve some of it.
func (p *plan) affords(c *cursor, budget int64) bool {
	if len(c.rest) == 0 || c.Until > 0 && c.rest[0].Start >= c.Until && c.taken > 0 {
		return false
	}
	return p.bytes == 0 || c.taken < c.MaxBytes && p.bytes < budget
}

// take adds the cursor's next slice to its want's run.
func (p *plan) take(c *cursor, budget int64) {
	bytes := max(1, min(bytesFrom(&c.rest[0], c.Offset), c.MaxBytes-c.taken, budget-p.bytes))
	c.taken, p.bytes = c.taken+bytes, p.bytes+bytes
	p.runs[c.index] = append(p.runs[c.index], c.advance())
}

func (c *cursor) advance() *piece {
	next := newPiece(c.Partition.ID, &c.rest[0], c.Offset)
	c.rest = c.rest[1:]
	return next
}

// appetite is the most that one fetch serves and reads ahead for the want.
func (w Want) appetite() int64 { return min(max(w.MaxBytes, 0), maxResponseBytes) + readAheadBytes }

// bytesFrom estimates how much of a slice lies at or after offset.
func bytesFrom(s *ledger.Slice, offset ledger.Offset) int64 {
	if offset <= s.Start {
		return s.Length
	}
	// A slice with a gap in it has so many offsets that the product would overflow an integer.
	return max(1, int64(float64(s.Length)*float64(s.End-offset)/float64(s.End-s.Start)))
}
