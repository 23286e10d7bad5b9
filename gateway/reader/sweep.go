package reader

import (
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// A gateway's segment holds a little of many partitions. A fetch that filled one partition after another would ask for a small
// range of every segment, and the next fetch would do the same for other partitions. A sweep goes through the segments instead,
// oldest first, and takes from each what all of the partitions want. Partitions that are ahead wait for the others, so that they
// stay in step and each segment is loaded once.

const (
	// sweepReach is how much later than the oldest slice of a sweep a partition's next slice may have been committed. A partition
	// that is further ahead is served in its turn, so that it does not wait for the whole backlog of the others.
	sweepReach = time.Minute
	// stepBytes is how much of a segment a sweep takes at a time. It is more than a full chunk, and fits into one GET.
	stepBytes = 10 << 20
	// maxStalls bounds stalls.at, which is cleared when it is full.
	maxStalls = 64 << 10
)

// window is how much memory a sweep may take, for what it serves and for what it reads ahead.
func (r *Reader) window(budget int64) int64 {
	return min(2*max(budget, 0)+maxResponseBytes, r.catchUp.limit/3*2)
}

// chooseSwept divides the cursors, in their order, into those to sweep and those to serve in turn. A sweep is for two or more that
// come to unmerged slices outside the tail.
func (r *Reader) chooseSwept(cursors []cursor) (swept, inTurn []*cursor) {
	now, oldest := time.Now(), int64(math.MaxInt64)
	r.tail.mu.Lock()
	for i := range cursors {
		if s := firstUnmerged(cursors[i].rest); s != nil && !r.inTail(s, now) {
			swept = append(swept, &cursors[i])
		}
	}
	r.tail.mu.Unlock()
	swept = r.stalls.without(swept)
	for _, c := range swept {
		oldest = min(oldest, c.rest[0].CommittedAt)
	}
	swept = slices.DeleteFunc(swept, func(c *cursor) bool { return c.rest[0].CommittedAt-oldest > sweepReach.Milliseconds() })
	if len(swept) < 2 {
		swept = nil
	}
	inTurn = make([]*cursor, 0, len(cursors)-len(swept))
	for i, rest := 0, swept; i < len(cursors); i++ {
		if len(rest) > 0 && rest[0] == &cursors[i] {
			rest = rest[1:]
		} else {
			inTurn = append(inTurn, &cursors[i])
		}
	}
	return swept, inTurn
}

// sweep serves the cursors from the first half of a window of bytes, and reads the rest of the window ahead.
func (p *plan) sweep(cursors []*cursor, budget, window int64) {
	todo := steps{byPlace: map[place]*step{}}
	var appetite, loaded int64
	for _, c := range cursors {
		todo.add(c)
		appetite += c.appetite()
	}
	window = min(window, appetite)
	for n, idle := 0, 0; len(todo.order) > 0 && loaded < window && idle < readAheadSlices; n++ {
		s, before, serving := todo.next(), p.bytes, n < maxSegmentsPerFetch && loaded < window/2
		var unserved []*piece
		var wanted footprint
		for _, c := range s.cursors {
			for len(c.rest) > 0 && (c.rest[0].Built() || placeOf(&c.rest[0]) == s.place) {
				wanted.add(&c.rest[0])
				if serving && p.affords(c, budget) {
					p.take(c, budget)
				} else {
					unserved = append(unserved, c.advance())
				}
			}
			todo.add(c)
		}
		loaded += wanted.cost()
		if p.bytes > before {
			p.along, idle = append(p.along, unserved...), 0
		} else {
			p.ahead, idle = append(p.ahead, unserved...), idle+1
		}
	}
}

// A place is a segment, or a part of a large one. Markers and gaps have the zero place.
type place struct {
	segment segment.ID
	part    int64
}

func placeOf(s *ledger.Slice) place { return place{s.Segment, s.Position / stepBytes} }

// A step is the cursors whose next slices are in one place.
type step struct {
	place
	committedAt int64
	cursors     []*cursor
}

// steps is what a sweep has yet to do.
type steps struct {
	byPlace map[place]*step
	order   []*step // Oldest first.
}

func (t *steps) add(c *cursor) {
	if len(c.rest) == 0 {
		return
	}
	next := &c.rest[0]
	s := t.byPlace[placeOf(next)]
	if s == nil {
		s = &step{place: placeOf(next)}
		if !next.Built() {
			s.committedAt = next.CommittedAt
		}
		later := sort.Search(len(t.order), func(i int) bool { return s.before(t.order[i]) })
		t.byPlace[s.place], t.order = s, slices.Insert(t.order, later, s)
	}
	s.cursors = append(s.cursors, c)
}

func (s *step) before(other *step) bool {
	if s.committedAt != other.committedAt {
		return s.committedAt < other.committedAt
	}
	return s.segment.Number < other.segment.Number || s.segment == other.segment && s.part < other.part
}

func (t *steps) next() *step {
	s := t.order[0]
	t.order = t.order[1:]
	delete(t.byPlace, s.place)
	return s
}

// A footprint adds up slices of one segment.
type footprint struct{ from, to, bytes, slices int64 }

func (f *footprint) add(s *ledger.Slice) {
	if s.Built() {
		return
	}
	if f.slices == 0 {
		f.from = s.Position
	}
	f.from, f.to = min(f.from, s.Position), max(f.to, s.Position+s.Length)
	f.bytes, f.slices = f.bytes+s.Length, f.slices+1
}

// cost is about the most that the slices' extents can count against a cache, with the holes between them.
func (f *footprint) cost() int64 {
	return min(f.to-f.from, f.bytes+f.slices*maxHole) + f.slices*extentOverhead
}

// stalls is where reads have failed. A want that is there is left out of sweeps, which would otherwise wait for it for ever.
type stalls struct {
	mu sync.Mutex
	at map[bookmark]bool
}

func (s *stalls) note(w Want) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at == nil || len(s.at) >= maxStalls {
		s.at = map[bookmark]bool{}
	}
	s.at[bookmark{w.Partition.ID, w.Offset}] = true
}

func (s *stalls) without(cursors []*cursor) []*cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(cursors, func(c *cursor) bool { return s.at[bookmark{c.Partition.ID, c.Offset}] })
}
