package reader

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// turnTimeout is how long a read waits for room in a cache before it is answered without records. Its loads stay in line.
const turnTimeout = time.Second

// A piece is a slice that one read wants, together with the extent that has or will have its bytes.
type piece struct {
	*ledger.Slice
	next   bookmark // The slice's first offset that the reader has not been served.
	served bool     // The response includes batches of this slice.
	extent *extent  // The piece counts as a user of the extent from request until release.
}

func newPiece(partition ledger.PartitionID, s *ledger.Slice, from ledger.Offset) *piece {
	return &piece{Slice: s, next: bookmark{partition, max(from, s.Start)}}
}

func (p *piece) inLine() bool { return p.extent != nil && p.extent.inLine() }

// attach makes the piece a user of an extent. It needs the lock of the extent's cache.
func (p *piece) attach(e *extent) {
	p.extent = e
	e.cache.use(e)
	e.cache.clearBookmark(p.next)
}

// takeTurn requests the pieces of some runs, each of which is one partition's pieces in order. It waits until at least one run has
// room in the cache for its first piece, or for turnTimeout. It returns each run up to its first piece that still waits for room.
// It requests the pieces of along too, so that they share the runs' GETs, but does not wait for them.
// The caller must release all of the pieces, not only those returned.
func (r *Reader) takeTurn(ctx context.Context, runs [][]*piece, along []*piece) (ready [][]*piece) {
	giveUp := time.Now().Add(turnTimeout)
	for {
		r.request(append(slices.Concat(runs...), along...))
		turn := nextTurn(runs)
		if turn == nil || ctx.Err() != nil || time.Now().After(giveUp) {
			break
		}
		// Release everything before waiting. Two reads that each kept some room while they waited for more could deadlock.
		r.release(append(slices.Concat(runs...), along...))
		select {
		case <-turn:
		case <-time.After(time.Until(giveUp)):
		case <-ctx.Done():
		}
	}
	ready = slices.Clone(runs)
	for i, run := range ready {
		if n := slices.IndexFunc(run, (*piece).inLine); n >= 0 {
			ready[i] = run[:n]
		}
	}
	return ready
}

// nextTurn returns a channel that is closed when the run that is foremost in line gets room for its first piece. It returns nil if
// a run has room already, or if all of the runs are empty.
func nextTurn(runs [][]*piece) <-chan struct{} {
	var earliest *extent
	for _, run := range runs {
		switch {
		case len(run) == 0:
		case !run[0].inLine():
			return nil
		case earliest == nil || run[0].extent.ticket < earliest.ticket:
			earliest = run[0].extent
		}
	}
	if earliest == nil {
		return nil
	}
	return earliest.admitted
}

// release ends the pieces' use of their extents. Where a piece has records that its reader has not been served, it leaves a
// bookmark in the extent. It is safe to release a piece more than once.
func (r *Reader) release(pieces []*piece) {
	now := time.Now()
	for _, c := range []*cache{r.tail, r.shared, r.catchUp} {
		isHere := func(p *piece) bool { return p.extent != nil && p.extent.cache == c }
		if !slices.ContainsFunc(pieces, isHere) {
			continue
		}
		c.mu.Lock()
		for _, p := range pieces {
			if !isHere(p) {
				continue
			}
			e := p.extent
			e.served = e.served || p.served
			// An extent of the tail gets no bookmark once it has been served to anyone. If the tail kept old segments for a reader
			// that lags, it would have to drop newer ones.
			if p.Reaches(p.next.offset) && (c != r.tail || !e.served) {
				c.setBookmark(p, e)
			}
			c.unuse(e, now)
			p.extent = nil
		}
		c.admit(now)
		c.mu.Unlock()
	}
}

// resumedFirst returns the indexes of the readable wants, in the order in which to serve them. The first readable want stays
// first, since only the first is served a batch of any size. Next come the wants whose bytes an earlier fetch left in memory, so
// that their room comes free soon. They are moved up only as far as half of the budget, so that the other partitions are not
// starved.
func (r *Reader) resumedFirst(wants []Want, readable func(int) bool, budget int64) (order []int) {
	c, room := r.catchUp, budget/2
	var others []int
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, w := range wants {
		rest, resumes := c.bookmarks[bookmark{w.Partition.ID, w.Offset}]
		bytes := min(rest.bytes, w.MaxBytes)
		switch {
		case !readable(i):
		case len(order) == 0:
			order = append(order, i)
		case resumes && !rest.extent.inLine() && bytes <= room:
			order, room = append(order, i), room-bytes
		default:
			others = append(others, i)
		}
	}
	return append(order, others...)
}
