package reader

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// turnTimeout is how long a read waits for room before it is answered without records. Its loads stay in line.
const turnTimeout = time.Second

// A piece is a slice that one read wants, and where its bytes are or soon will be.
type piece struct {
	ledger.Slice
	next   bookmark // The first of its offsets that the reader has not had.
	served bool     // The response has batches of it.
	extent *extent  // The piece is one of its users, from request until release.
}

func newPiece(partition ledger.PartitionID, s ledger.Slice, from ledger.Offset) *piece {
	return &piece{Slice: s, next: bookmark{partition, max(from, s.Start)}}
}

func (p *piece) key() key { return key{p.Segment, p.Position} }

func (p *piece) inLine() bool { return p.extent != nil && p.extent.inLine() }

// attach makes the piece a user of an extent. It needs the lock of the extent's cache.
func (p *piece) attach(e *extent) {
	p.extent = e
	e.cache.use(e)
	e.cache.clearBookmark(p.next)
}

// takeTurn requests the pieces of the runs, and waits until one run at least has room for its first piece.
// It returns each run as far as it has room. The caller must release all of the pieces.
func (r *Reader) takeTurn(ctx context.Context, runs [][]*piece) (ready [][]*piece) {
	giveUp := time.Now().Add(turnTimeout)
	for {
		r.request(slices.Concat(runs...))
		turn := nextTurn(runs)
		if turn == nil || ctx.Err() != nil || time.Now().After(giveUp) {
			break
		}
		// A read that kept some room while it waited for more could deadlock with another that did the same.
		r.release(slices.Concat(runs...))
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

// nextTurn returns a channel that is closed when the first of the runs can begin. It is nil if there is nothing to wait for.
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

// release lets go of the pieces' extents, and leaves a bookmark in each that has more for the reader. It may be repeated.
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
			// The tail does not wait for a reader that lags in it, or it would drop newer segments in place of older ones.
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

// resumedFirst returns the order in which to serve the readable wants. The first that has records to read stays first, since only it
// is served a batch of any size. Then come those whose bytes are waiting in memory, so that their room comes free.
// Those bytes get half of the budget at most, so that the other partitions are not starved.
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
