package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/batch"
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

// A Batch is a stored batch and its place in the partition. Its own base offset field is not set.
type Batch struct {
	Base ledger.Offset
	batch.Batch
}

func (b Batch) end() ledger.Offset { return b.Base + ledger.Offset(b.Count()) }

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
		if p.CommittedAt < freshSince || p.Segment.Number <= c.evicted[p.Segment.Writer] || p.SegmentBytes > room {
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
func (r *Reader) batches(ctx context.Context, dst []Batch, p *piece) ([]Batch, error) {
	if m := p.Marker; p.IsMarker() {
		return append(dst, Batch{p.Start, batch.Marker(int64(m.Producer), m.Epoch, m.Outcome == ledger.Committed, p.CommittedAt)}), nil
	}
	err := p.extent.await(ctx)
	if err == nil {
		var all []Batch
		if all, err = p.appendBatches(dst); err == nil {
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

func (p *piece) appendBatches(dst []Batch) ([]Batch, error) {
	e, next := p.extent, p.Start
	from := p.Position - e.position
	if from < 0 || p.Length < 0 || from+p.Length > int64(len(e.data)) {
		return nil, fmt.Errorf("%w: the slice at position %d lies outside it", segment.ErrCorrupt, p.Position)
	}
	for rest := e.data[from : from+p.Length]; len(rest) > 0; {
		b, after, err := batch.Split(rest)
		if err == nil && !e.verified {
			err = b.Verify()
		}
		if err != nil {
			return nil, fmt.Errorf("%w: the batch at offset %d: %w", segment.ErrCorrupt, next, err)
		}
		dst, rest = append(dst, Batch{Base: next, Batch: b}), after
		next += ledger.Offset(b.Count())
	}
	if next != p.End {
		return nil, fmt.Errorf("%w: offsets [%d, %d) hold %d records", segment.ErrCorrupt, p.Start, p.End, next-p.Start)
	}
	return dst, nil
}
