package reader

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	// maxQueuedLoads bounds the GETs that wait for a loader. Beyond it a read fails, and its client tries again.
	maxQueuedLoads = 4096
	// extentOverhead is what an extent, and each of its slices, counts against a cache beyond its bytes.
	extentOverhead = 256
	maxWriters     = 1024
)

var errBusy = errors.New("too many reads wait for the bucket")

// A key is the position of a slice in a segment.
type key struct {
	segment  segment.ID
	position int64
}

// An extent is a range of a segment that one GET loads, however many readers want it.
type extent struct {
	segment.Range
	spooled   bool
	slices    []ledger.Slice // Those that it was loaded for. Without any it is whole chunks, and serves all that they have.
	unclaimed bool           // It was read ahead, and nobody has asked for it yet.
	cache     *cache
	element   *list.Element // Nil unless the cache holds it.

	loaded   chan struct{} // Closed once the rest is set.
	data     []byte
	verified atomic.Bool // The data is known to be good, so its batches need no checking.
	err      error
}

func (c *cache) newExtent(r segment.Range, spooled bool) *extent {
	return &extent{Range: r, spooled: spooled, cache: c, loaded: make(chan struct{})}
}

func (e *extent) cost() int64 { return e.Length + extentOverhead*int64(1+len(e.slices)) }

// await returns once the extent is loaded. One that is already there is good even after ctx has ended.
func (e *extent) await(ctx context.Context) error {
	select {
	case <-e.loaded:
	case <-ctx.Done():
	}
	select {
	case <-e.loaded:
		return e.err
	default:
		return ctx.Err()
	}
}

// A cache holds extents and drops the oldest first. A log's bytes are read soon after they are loaded and
// then seldom again, so a policy that favours what has been used often would drop just the wrong ones.
type cache struct {
	limit        int64
	loads        chan *extent
	hits, misses prometheus.Counter

	mu        sync.Mutex
	extents   map[key]*extent          // Those that were loaded for slices.
	chunks    map[segment.ID][]*extent // The others, by position. They do not overlap.
	order     list.List
	bytes     int64
	unclaimed int64
	evicted   map[segment.WriterID]int64 // The highest segment number of each writer that has been dropped for room.
}

func newCache(limit int64, hits, misses prometheus.Counter) *cache {
	return &cache{
		limit: limit, loads: make(chan *extent, maxQueuedLoads), hits: hits, misses: misses,
		extents: map[key]*extent{}, chunks: map[segment.ID][]*extent{}, evicted: map[segment.WriterID]int64{},
	}
}

func (c *cache) runLoader(ctx context.Context, load func(context.Context, *extent)) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-c.loads:
			if load(ctx, e); e.err != nil {
				e.discard()
			}
			close(e.loaded)
		}
	}
}

// discard drops an extent from its cache, so that the next reader loads it afresh.
func (e *extent) discard() {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	if e.element != nil {
		e.cache.remove(e)
	}
}

// The functions below need the cache's lock.

// claim returns the extent that holds the key, loaded or not, or nil.
func (c *cache) claim(k key) *extent {
	e := c.extents[k]
	if e != nil {
		c.hits.Inc()
		c.settleClaim(e)
	}
	return e
}

func (c *cache) settleClaim(e *extent) {
	if e.unclaimed {
		e.unclaimed, c.unclaimed = false, c.unclaimed-e.Length
	}
}

// load adds an extent and has it loaded.
func (c *cache) load(e *extent) {
	select {
	case c.loads <- e:
		c.add(e)
	default:
		e.err = errBusy
		close(e.loaded)
	}
}

func (c *cache) add(e *extent) {
	for _, s := range e.slices {
		c.extents[key{e.Segment, s.Position}] = e
	}
	if e.slices == nil {
		c.chunks[e.Segment] = slices.Insert(c.chunks[e.Segment], c.search(e.Segment, e.Position), e)
	}
	e.element = c.order.PushBack(e)
	if e.unclaimed {
		c.unclaimed += e.Length
	}
	for c.bytes += e.cost(); c.bytes > c.limit; {
		oldest := c.order.Front().Value.(*extent)
		c.remove(oldest)
		if len(c.evicted) >= maxWriters {
			clear(c.evicted)
		}
		c.evicted[oldest.Segment.Writer] = max(c.evicted[oldest.Segment.Writer], oldest.Segment.Number)
	}
}

func (c *cache) remove(e *extent) {
	c.order.Remove(e.element)
	c.bytes, e.element = c.bytes-e.cost(), nil
	c.settleClaim(e)
	for _, s := range e.slices {
		if k := (key{e.Segment, s.Position}); c.extents[k] == e {
			delete(c.extents, k)
		}
	}
	if e.slices == nil {
		i := c.search(e.Segment, e.Position)
		if c.chunks[e.Segment] = slices.Delete(c.chunks[e.Segment], i, i+1); len(c.chunks[e.Segment]) == 0 {
			delete(c.chunks, e.Segment)
		}
	}
}

// search returns the index of a segment's first chunks that end after a position.
func (c *cache) search(id segment.ID, position int64) int {
	held := c.chunks[id]
	return sort.Search(len(held), func(i int) bool { return held[i].End() > position })
}

// around returns the chunks that hold a position. If there are none it returns the gap that does, up to a chunk's end.
func (c *cache) around(id segment.ID, position, through int64) (_ *extent, gap segment.Range) {
	held, i := c.chunks[id], c.search(id, position)
	if i < len(held) {
		if held[i].Position <= position {
			return held[i], gap
		}
		through = min(through, held[i].Position)
	}
	if i > 0 {
		gap.Position = held[i-1].End()
	}
	gap.Segment, gap.Length = id, through-gap.Position
	return nil, gap
}
