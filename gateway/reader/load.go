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
	// Slices with no more than maxHole bytes between them share a GET. It takes up to maxMergedGet of a merged segment, and up to
	// maxUnmergedGet of any other, which is enough for a step of a sweep.
	maxHole        = 64 << 10
	maxMergedGet   = 4 << 20
	maxUnmergedGet = stepBytes + 2<<20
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
		if e := c.find(p.Slice); e != nil {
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
	pieces = slices.DeleteFunc(pieces, func(p *piece) bool { return p.Built() || r.inTail(p.Slice, now) })
	r.tail.mu.Unlock()

	c := r.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	for e, members := range c.coalesce(slices.DeleteFunc(pieces, func(p *piece) bool { return c.find(p.Slice) != nil })) {
		if len(c.line) > 0 || len(c.loads) >= catchUpLoaders || c.readAhead+e.Length > c.limit/2 || !c.evictSpent(c.limit-e.cost(), now) {
			return
		}
		e.readAhead, c.readAhead = true, c.readAhead+e.Length
		c.index(e)
		if !members[0].Compacted() {
			members = members[:1] // One bookmark keeps the extent, and a sweep comes back for all of its slices at once.
		}
		for _, p := range members {
			c.setBookmark(p, e)
		}
		c.startLoad(e)
	}
}

// coalesce yields a new extent for each group of neighbouring pieces, oldest first.
func (c *cache) coalesce(pieces []*piece) iter.Seq2[*extent, []*piece] {
	slices.SortFunc(pieces, func(a, b *piece) int {
		if a.Segment == b.Segment {
			return cmp.Compare(a.Position, b.Position)
		}
		return cmp.Or(cmp.Compare(a.Segment.Writer, b.Segment.Writer), cmp.Compare(a.Segment.Number, b.Segment.Number))
	})
	var groups [][]*piece
	for len(pieces) > 0 {
		n := neighbours(pieces)
		groups, pieces = append(groups, pieces[:n]), pieces[n:]
	}
	slices.SortStableFunc(groups, func(a, b []*piece) int { return cmp.Compare(a[0].CommittedAt, b[0].CommittedAt) })
	return func(yield func(*extent, []*piece) bool) {
		for _, members := range groups {
			e := c.newExtent(segment.Range{Segment: members[0].Segment, Position: members[0].Position}, members[0].Spooled)
			e.slices = make([]ledger.Slice, len(members))
			for i, p := range members {
				e.Length, e.slices[i] = max(e.Length, p.Position+p.Length-e.Position), *p.Slice
			}
			if !yield(e, members) {
				return
			}
		}
	}
}

// neighbours returns how many pieces from the start of a sorted list share a GET.
func neighbours(pieces []*piece) int {
	first, limit := pieces[0], int64(maxUnmergedGet)
	if first.Compacted() {
		limit = maxMergedGet
	}
	n, end := 1, first.Position+first.Length
	for _, p := range pieces[1:] {
		if p.Segment != first.Segment || p.Position > end+maxHole || p.Position+p.Length-first.Position > limit {
			break
		}
		n, end = n+1, max(end, p.Position+p.Length)
	}
	return n
}

// loadSlices loads an extent's slices from a spool or from the bucket. If one of them is damaged, the extent is left unverified, and
// each slice is then checked when it is served.
func (r *Reader) loadSlices(ctx context.Context, e *extent) {
	r.read(ctx, e, false, e.checkSlices)
	e.verified = e.err == nil && (e.verified || e.checkSlices(e.data) == nil)
}

// read sets an extent's data or its error. The arguments onwards and check are for Spools.Read, if the segment was spooled.
func (r *Reader) read(ctx context.Context, e *extent, onwards bool, check func([]byte) error) {
	if !e.spooled {
		e.data, e.err = r.cfg.Bucket.GetRange(ctx, e.Segment.Key(), e.Position, e.Length)
		return
	}
	e.data, e.verified, e.err = r.cfg.Spools.Read(ctx, e.Range, onwards, check)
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
		if all, err = p.extent.appendBatches(dst, p.extent.data, p.Slice, p.extent.vouchesFor(p.Slice)); err == nil {
			return all, nil
		}
		// Drop the cached bytes. They may have been damaged on the way here, and then the next GET may be good.
		p.extent.discard()
	}
	if !errors.Is(err, context.Canceled) && !errors.Is(err, ErrWaiting) {
		r.fail("cannot read a segment", fmt.Errorf("%s: %w", p.Segment.Key(), err))
	}
	return dst, err
}

// hasRoomFor reports whether a slice's bytes are in memory, or on their way there.
func (r *Reader) hasRoomFor(s *ledger.Slice) bool {
	var e *extent
	for _, c := range []*cache{r.tail, r.shared, r.catchUp} {
		c.mu.Lock()
		e = cmp.Or(e, c.find(s))
		c.mu.Unlock()
	}
	return e != nil && !e.inLine()
}
