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
	shared, behind := r.requestFresh(slices.DeleteFunc(pieces, (*piece).IsMarker))
	r.shared.request(shared)
	r.catchUp.request(behind)
}

func (c *cache) request(pieces []*piece) {
	c.mu.Lock()
	defer c.mu.Unlock()
	missing := slices.DeleteFunc(pieces, func(p *piece) bool {
		p.extent = c.claim(p.key())
		return p.extent != nil
	})
	c.misses.Add(float64(len(missing)))
	for _, e := range c.coalesce(missing) {
		c.load(e)
	}
}

// readAhead starts to load what readers that are catching up will ask for next,
// as far as there are idle loaders and half of their cache allows.
func (r *Reader) readAhead(pieces []*piece) {
	now := time.Now()
	r.tail.mu.Lock()
	pieces = slices.DeleteFunc(pieces, func(p *piece) bool {
		held, _ := r.tail.around(p.Segment, p.Position, 0)
		return p.IsMarker() || held != nil || r.isFresh(p, now)
	})
	r.tail.mu.Unlock()

	c := r.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.coalesce(slices.DeleteFunc(pieces, func(p *piece) bool { return c.extents[p.key()] != nil })) {
		if c.unclaimed+e.Length > c.limit/2 || len(c.loads) >= catchUpLoaders {
			return
		}
		e.unclaimed = true
		c.load(e)
	}
}

// coalesce gives neighbouring pieces one extent, and returns the extents, oldest first.
func (c *cache) coalesce(pieces []*piece) []*extent {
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
		if e == nil || e.Segment != p.Segment || p.Position < e.Position || p.Position > e.End()+maxHole || end-e.Position > maxExtentBytes {
			e = c.newExtent(segment.Range{Segment: p.Segment, Position: p.Position}, p.Spooled)
			extents = append(extents, e)
		}
		e.Length, e.slices, p.extent = max(e.Length, end-e.Position), append(e.slices, p.Slice), e
	}
	return extents
}

// loadSlices loads an extent from wherever its segment is.
func (r *Reader) loadSlices(ctx context.Context, e *extent) {
	r.read(ctx, e, false, func(data []byte) error {
		for _, s := range e.slices {
			if _, err := s.AppendBatches(nil, data[s.Position-e.Position:][:s.Length], false); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Reader) read(ctx context.Context, e *extent, onwards bool, check func([]byte) error) {
	if !e.spooled {
		e.data, e.err = r.cfg.Bucket.GetRange(ctx, e.Segment.Key(), e.Position, e.Length)
		return
	}
	var checked bool
	e.data, checked, e.err = r.cfg.Spools.Read(ctx, e.Range, onwards, check)
	e.verified.Store(checked)
}

// batches waits for a piece's bytes and appends all of its batches to dst, or none if any is damaged.
func (r *Reader) batches(ctx context.Context, dst []ledger.Placed, p *piece) ([]ledger.Placed, error) {
	if p.IsMarker() {
		return p.AppendBatches(dst, nil, true)
	}
	err := p.extent.await(ctx)
	if errors.Is(err, segment.ErrAbandoned) {
		return append(dst, p.StandIn()), nil
	}
	if err == nil {
		var all []ledger.Placed
		if all, err = p.appendLoaded(dst); err == nil {
			return all, nil
		}
		// The damage may have been done on the way here, and the next GET may be good.
		p.extent.discard()
	}
	if !errors.Is(err, context.Canceled) {
		r.fail("cannot read a segment", fmt.Errorf("%s: %w", p.Segment.Key(), err))
	}
	return dst, err
}

func (p *piece) appendLoaded(dst []ledger.Placed) ([]ledger.Placed, error) {
	e := p.extent
	from := p.Position - e.Position
	if from < 0 || p.Length < 0 || from+p.Length > int64(len(e.data)) {
		return nil, fmt.Errorf("%w: the slice at position %d lies outside it", segment.ErrCorrupt, p.Position)
	}
	// A large slice serves several fetches, and is checked for the first.
	alone := p.Length == e.Length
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
