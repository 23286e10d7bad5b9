package reader

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
)

const (
	// A segment is fresh until it is freshAge old. One gateway of each zone loads a fresh segment whole, because the readers of
	// its other partitions are about to ask for it.
	freshAge = 10 * time.Second
	// sharerTimeout is how long to wait for a gateway that shares a segment, if it sends nothing. It is short enough to leave a
	// fetch the time to load the bytes itself.
	sharerTimeout = 1500 * time.Millisecond
)

var errNotShared = errors.New("the segment has left the cache, or is damaged")

// Keep puts chunks that are known to be good into the tail, if it has room. The caller must not change data afterwards.
func (r *Reader) Keep(id segment.ID, position int64, data []byte) {
	c, now := r.tail, time.Now()
	e := c.newExtent(segment.Range{Segment: id, Position: position, Length: int64(len(data))}, false)
	e.data, e.served, e.verified = data, true, true
	close(e.loaded)
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, gap := c.around(id, position, e.End()); held != nil || gap.End() != e.End() {
		return
	}
	if target := c.limit - e.cost(); target >= 0 && (c.evictSpent(target, now) || c.evictOverdue(target, now)) {
		c.index(e)
		c.charge(e)
	}
}

// isFresh reports whether a slice's segment belongs in the tail: it is young and unmerged, and the tail has not yet dropped it or
// a later segment of its writer. It needs the tail's lock.
func (r *Reader) isFresh(s *ledger.Slice, now time.Time) bool {
	return !s.Merged && s.CommittedAt >= now.Add(-freshAge).UnixMilli() && s.Segment.Number > r.tail.evicted[s.Segment.Writer]
}

// inTail reports whether the tail has a slice, or its segment is fresh. It needs the tail's lock.
func (r *Reader) inTail(s *ledger.Slice, now time.Time) bool {
	return r.isFresh(s, now) || r.tail.find(s) != nil
}

// requestFresh attaches the pieces that the tail has, or is to load, to their extents. It returns the others: those to ask another
// gateway for, and those to load into the catch-up cache.
func (r *Reader) requestFresh(pieces []*piece) (shared, behind []*piece) {
	c, now := r.tail, time.Now()
	through := map[segment.ID]int64{}
	for _, p := range pieces {
		through[p.Segment] = max(through[p.Segment], p.SegmentBytes)
	}
	elsewhere := map[segment.ID]bool{}
	c.mu.Lock()
	defer c.mu.Unlock()
	// One fetch may load only a quarter of the tail. Otherwise a reader of tiny slices in many large segments would load all of
	// those segments, and evict everything else.
	room := c.limit / 4
	for _, p := range pieces {
		held, gap := c.around(p.Segment, p.Position, through[p.Segment])
		if held != nil {
			c.hits.Inc()
			p.attach(held)
			continue
		}
		fresh := r.isFresh(p.Slice, now)
		if _, asked := elsewhere[p.Segment]; fresh && !asked {
			elsewhere[p.Segment] = r.loadedElsewhere(gap, p.Spooled)
		}
		switch {
		case fresh && elsewhere[p.Segment] && p.Length <= r.shared.limit:
			shared = append(shared, p)
		case !fresh || elsewhere[p.Segment] || gap.Length > room:
			behind = append(behind, p)
		default:
			room -= gap.Length
			c.misses.Inc()
			p.attach(c.newExtent(gap, p.Spooled))
			c.enqueue(p.extent)
		}
	}
	c.admit(now)
	return shared, behind
}

func (r *Reader) loadedElsewhere(wanted segment.Range, spooled bool) (elsewhere bool) {
	if r.cfg.Sharer != nil && (!spooled || !r.cfg.Spools.Holds(wanted)) {
		_, elsewhere = r.cfg.Sharer(wanted.Segment)
	}
	return elsewhere
}

// loadChunks loads an extent of whole chunks for the tail. If a chunk is damaged, the extent is left unverified, and each batch's
// own checksum then decides whether that batch can still be served.
func (r *Reader) loadChunks(ctx context.Context, e *extent) {
	check := func(data []byte) error {
		_, err := segment.VerifyChunks(e.Segment, e.Position, data)
		return err
	}
	r.read(ctx, e, true, check)
	if e.err != nil || e.verified {
		return
	}
	e.verified = check(e.data) == nil
	if e.verified && int64(len(e.data)) > e.Length {
		r.Keep(e.Segment, e.End(), e.data[e.Length:])
	}
}

// loadShared asks the zone's sharer for an extent. If that fails, it loads the extent from a spool or the bucket.
func (r *Reader) loadShared(ctx context.Context, e *extent) {
	if sharer, elsewhere := r.cfg.Sharer(e.Segment); elsewhere {
		fresh := peer.Fresh{Range: e.Range, Spooled: e.spooled}
		for _, s := range e.slices {
			fresh.Through = max(fresh.Through, s.SegmentBytes)
		}
		asking, cancel := progress.WithStallTimeout(ctx, sharerTimeout)
		defer cancel()
		if e.data, e.err = sharer.Fresh(asking, fresh); e.err == nil {
			e.verified = e.checkSlices(e.data) == nil
			return
		}
	}
	r.loadSlices(ctx, e)
}

// Share serves another gateway of the zone from the tail, and loads the bytes if it must. It never passes the request on to a
// third sharer. So if two gateways disagree about who shares a segment, the worst outcome is that it is loaded twice.
func (r *Reader) Share(ctx context.Context, f peer.Fresh) (parts net.Buffers, _ error) {
	for position := f.Position; position < f.End(); {
		part, err := r.shareFrom(ctx, f, position)
		if err != nil {
			return nil, err
		}
		parts, position = append(parts, part), position+int64(len(part))
	}
	return parts, nil
}

// shareFrom returns the bytes of f from a position on, as far as the extent that holds that position goes.
func (r *Reader) shareFrom(ctx context.Context, f peer.Fresh, position int64) ([]byte, error) {
	c := r.tail
	e := r.useChunks(f, position)
	if e == nil {
		return nil, errNotShared
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		now := time.Now()
		e.served = true
		c.unuse(e, now)
		c.admit(now)
	}()
	if err := e.awaitReporting(ctx); err != nil {
		return nil, err
	}
	if !e.verified {
		return nil, errNotShared
	}
	return e.data[position-e.Position : min(e.End(), f.End())-e.Position], nil
}

// useChunks returns the tail's extent that holds a position, and makes the caller a user of it. If there is none, it puts a new
// one in line. It returns nil if the segment is too old for the tail, or the bytes are too many.
func (r *Reader) useChunks(f peer.Fresh, position int64) *extent {
	c := r.tail
	c.mu.Lock()
	defer c.mu.Unlock()
	e, gap := c.around(f.Segment, position, f.Through)
	switch {
	case e != nil:
		c.hits.Inc()
	case f.Through >= f.End() && f.Segment.Number > c.evicted[f.Segment.Writer] && gap.Length <= c.limit/4:
		c.misses.Inc()
		e = c.newExtent(gap, f.Spooled)
		c.enqueue(e)
	default:
		return nil
	}
	c.use(e)
	c.admit(time.Now())
	return e
}
