package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	// A segment younger than this is loaded whole, because the readers of its other partitions are about to ask.
	freshAge = 10 * time.Second
	// Slices with no more than maxHole between them share a GET of up to maxExtentBytes.
	maxHole        = 64 << 10
	maxExtentBytes = 4 << 20
)

// A piece is a slice and where its bytes are, or soon will be.
type piece struct {
	ledger.Slice
	extent *extent
}

func (p *piece) key() key { return key{p.Segment, p.Position} }

// request finds each piece's extent, and starts the loads that are missing.
func (r *Reader) request(pieces []*piece) {
	behind := r.requestFresh(slices.DeleteFunc(pieces, (*piece).IsMarker))
	c := r.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	missing := slices.DeleteFunc(behind, func(p *piece) bool {
		p.extent = c.claim(p.key())
		return p.extent != nil
	})
	c.misses.Add(float64(len(missing)))
	for _, e := range coalesce(missing) {
		c.load(e)
	}
}

// requestFresh serves what it can from the tail, and returns the other pieces.
func (r *Reader) requestFresh(pieces []*piece) (behind []*piece) {
	c := r.tail
	c.mu.Lock()
	defer c.mu.Unlock()
	freshSince := time.Now().Add(-freshAge).UnixMilli()
	// A reader of tiny slices in many large segments must not load them all, and flush the tail doing so.
	room := c.limit / 4
	for _, p := range pieces {
		if p.extent = c.claim(key{p.Segment, wholeSegment}); p.extent != nil {
			continue
		}
		if p.Merged || p.CommittedAt < freshSince || p.Segment.Number <= c.evicted[p.Segment.Writer] || p.SegmentBytes > room {
			behind = append(behind, p)
			continue
		}
		room -= p.SegmentBytes
		p.extent = newExtent(p.Segment, 0, p.SegmentBytes, wholeSegment)
		c.misses.Inc()
		c.load(p.extent)
	}
	return behind
}

// readAhead starts to load what readers that are catching up will ask for next,
// as far as there are idle loaders and half of their cache allows.
func (r *Reader) readAhead(pieces []*piece) {
	r.tail.mu.Lock()
	pieces = slices.DeleteFunc(pieces, func(p *piece) bool {
		return p.IsMarker() || r.tail.extents[key{p.Segment, wholeSegment}] != nil
	})
	r.tail.mu.Unlock()

	c := r.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range coalesce(slices.DeleteFunc(pieces, func(p *piece) bool { return c.extents[p.key()] != nil })) {
		if c.unclaimed+e.length > c.limit/2 || len(c.loads) >= catchUpLoaders {
			return
		}
		e.unclaimed = true
		c.load(e)
	}
}

// coalesce gives neighbouring pieces one extent, and returns the extents, oldest first.
func coalesce(pieces []*piece) []*extent {
	slices.SortFunc(pieces, func(a, b *piece) int {
		return cmp.Or(
			cmp.Compare(a.CommittedAt, b.CommittedAt),
			cmp.Compare(a.Segment.Writer, b.Segment.Writer),
			cmp.Compare(a.Segment.Number, b.Segment.Number),
			cmp.Compare(a.Position, b.Position))
	})
	var extents []*extent
	var e *extent
	for _, p := range pieces {
		end := p.Position + p.Length
		if e == nil || e.segment != p.Segment || p.Position < e.position ||
			p.Position > e.position+e.length+maxHole || end-e.position > maxExtentBytes {
			e = newExtent(p.Segment, p.Position, 0)
			extents = append(extents, e)
		}
		e.length, e.keys, p.extent = max(e.length, end-e.position), append(e.keys, p.Position), e
	}
	return extents
}

// batches waits for a piece's bytes and appends all of its batches to dst, or none if any is damaged.
func (r *Reader) batches(ctx context.Context, dst []ledger.Placed, p *piece) ([]ledger.Placed, error) {
	if p.IsMarker() {
		return p.AppendBatches(dst, nil, true)
	}
	err := p.extent.await(ctx)
	if err == nil {
		var all []ledger.Placed
		if all, err = p.appendLoaded(dst); err == nil {
			return all, nil
		}
		// The damage may have been done on the way here, and the next GET may be good.
		r.tail.discard(p.extent)
		r.catchUp.discard(p.extent)
	}
	if !errors.Is(err, context.Canceled) {
		r.fail("cannot read a segment", fmt.Errorf("%s: %w", p.Segment.Key(), err))
	}
	return dst, err
}

func (p *piece) appendLoaded(dst []ledger.Placed) ([]ledger.Placed, error) {
	e := p.extent
	from := p.Position - e.position
	if from < 0 || p.Length < 0 || from+p.Length > int64(len(e.data)) {
		return nil, fmt.Errorf("%w: the slice at position %d lies outside it", segment.ErrCorrupt, p.Position)
	}
	// A large slice serves several fetches, and is checked for the first.
	alone := p.Length == e.length
	all, err := p.AppendBatches(dst, e.data[from:from+p.Length], e.verified.Load())
	if err == nil && alone {
		e.verified.Store(true)
	}
	return all, err
}

// holds reports whether a slice's bytes are in memory, or on their way.
func (r *Reader) holds(s ledger.Slice) bool {
	r.catchUp.mu.Lock()
	defer r.catchUp.mu.Unlock()
	return r.catchUp.extents[key{s.Segment, s.Position}] != nil
}
