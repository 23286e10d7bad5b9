package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	// Slices with no more than maxHole bytes between them share a GET of up to maxExtentBytes.
	maxHole        = 64 << 10
	maxExtentBytes = 4 << 20
)

// request attaches each piece to the extent that has its bytes. If there is none yet, it makes one and puts it in line.
func (r *Reader) request(pieces []*piece) {
	shared, behind := r.requestFresh(slices.DeleteFunc(pieces, (*piece).Built))
	r.shared.request(shared)
	r.catchUp.request(behind)
}

func (c *cache) request(pieces []*piece) {
	if len(pieces) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var missing []*piece
	for _, p := range pieces {
		if e := c.extents[p.key()]; e != nil {
			c.hits.Inc()
			p.attach(e)
		} else {
			c.misses.Inc()
			missing = append(missing, p)
		}
	}
	for e, members := range c.coalesce(missing) {
		for _, p := range members {
			p.attach(e)
		}
		c.enqueue(e)
	}
	c.admit(time.Now())
}

// readAhead starts to load the pieces that readers who are catching up will ask for next. It does so only while no other load
// waits for room or for a loader. What is read ahead takes at most half of the catch-up cache.
func (r *Reader) readAhead(pieces []*piece) {
	now := time.Now()
	r.tail.mu.Lock()
	pieces = slices.DeleteFunc(pieces, func(p *piece) bool {
		held, _ := r.tail.around(p.Segment, p.Position, 0)
		return p.Built() || held != nil || r.isFresh(p, now)
	})
	r.tail.mu.Unlock()

	c := r.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	for e, members := range c.coalesce(slices.DeleteFunc(pieces, func(p *piece) bool { return c.extents[p.key()] != nil })) {
		if len(c.line) > 0 || len(c.loads) >= catchUpLoaders || c.readAhead+e.Length > c.limit/2 || !c.evictSpent(c.limit-e.cost(), now) {
			return
		}
		e.readAhead, c.readAhead = true, c.readAhead+e.Length
		c.index(e)
		for _, p := range members {
			c.setBookmark(p, e)
		}
		c.startLoad(e)
	}
}

// coalesce yields a new extent for each group of neighbouring pieces, oldest first.
func (c *cache) coalesce(pieces []*piece) iter.Seq2[*extent, []*piece] {
	slices.SortFunc(pieces, func(a, b *piece) int {
		return cmp.Or(
			cmp.Compare(a.CommittedAt, b.CommittedAt),
			cmp.Compare(a.Segment.Writer, b.Segment.Writer),
			cmp.Compare(a.Segment.Number, b.Segment.Number),
			cmp.Compare(a.Position, b.Position))
	})
	return func(yield func(*extent, []*piece) bool) {
		for rest := pieces; len(rest) > 0; {
			e := c.newExtent(segment.Range{Segment: rest[0].Segment, Position: rest[0].Position}, rest[0].Spooled)
			for _, p := range rest {
				length := p.Position + p.Length - e.Position
				adjoins := e.Segment == p.Segment && p.Position >= e.Position && p.Position <= e.End()+maxHole
				if len(e.slices) > 0 && (!adjoins || length > maxExtentBytes) {
					break
				}
				e.Length, e.slices = max(e.Length, length), append(e.slices, p.Slice)
			}
			if !yield(e, rest[:len(e.slices)]) {
				return
			}
			rest = rest[len(e.slices):]
		}
	}
}

// loadSlices loads an extent's slices from a spool or from the bucket.
func (r *Reader) loadSlices(ctx context.Context, e *extent) {
	r.read(ctx, e, false, func(data []byte) error {
		for _, s := range e.slices {
			if _, err := s.AppendUnstamped(nil, data[s.Position-e.Position:][:s.Length], false); err != nil {
				return err
			}
		}
		return nil
	})
}

// read sets an extent's data or its error. The arguments onwards and check are for Spools.Read, if the segment was spooled.
func (r *Reader) read(ctx context.Context, e *extent, onwards bool, check func([]byte) error) {
	if !e.spooled {
		e.data, e.err = r.cfg.Bucket.GetRange(ctx, e.Segment.Key(), e.Position, e.Length)
		return
	}
	var checked bool
	e.data, checked, e.err = r.cfg.Spools.Read(ctx, e.Range, onwards, check)
	e.verified.Store(checked)
}

// batches waits for a piece's bytes and appends all of its batches to dst. It appends none if any of them is damaged.
func (r *Reader) batches(ctx context.Context, dst []ledger.LogBatch, p *piece) ([]ledger.LogBatch, error) {
	if p.Built() {
		return p.AppendUnstamped(dst, nil, true)
	}
	err := p.extent.await(ctx)
	if errors.Is(err, segment.ErrAbandoned) {
		return append(dst, p.StandIn()), nil
	}
	if errors.Is(err, errNotLoaded) && p.extent.cache.isMoving() {
		return dst, ErrWaiting
	}
	if err == nil {
		var all []ledger.LogBatch
		if all, err = p.appendLoaded(dst); err == nil {
			return all, nil
		}
		// Drop the cached bytes. They may have been damaged on the way here, and then the next GET may be good.
		p.extent.discard()
	}
	if !errors.Is(err, context.Canceled) {
		r.fail("cannot read a segment", fmt.Errorf("%s: %w", p.Segment.Key(), err))
	}
	return dst, err
}

func (p *piece) appendLoaded(dst []ledger.LogBatch) ([]ledger.LogBatch, error) {
	e := p.extent
	from := p.Position - e.Position
	if from < 0 || p.Length < 0 || from+p.Length > int64(len(e.data)) {
		return nil, fmt.Errorf("%w: the slice at position %d lies outside it", segment.ErrCorrupt, p.Position)
	}
	// A large slice has an extent to itself and serves several fetches. Only the first of them needs to verify it.
	alone := p.Length == e.Length
	all, err := p.AppendUnstamped(dst, e.data[from:from+p.Length], e.verified.Load())
	if err == nil && alone {
		e.verified.Store(true)
	}
	return all, err
}

// hasRoomFor reports whether a slice's bytes are in memory, or on their way there.
func (r *Reader) hasRoomFor(s ledger.Slice) bool {
	r.tail.mu.Lock()
	e, _ := r.tail.around(s.Segment, s.Position, 0)
	r.tail.mu.Unlock()
	for _, c := range []*cache{r.shared, r.catchUp} {
		c.mu.Lock()
		e = cmp.Or(e, c.extents[keyOf(s)])
		c.mu.Unlock()
	}
	return e != nil && !e.inLine()
}
