package reader

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
)

const (
	// maxQueuedLoads bounds the GETs that wait for a loader. Beyond it a read fails, and its client tries again.
	maxQueuedLoads = 4096
	// extentOverhead is what an extent, and each of its keys, counts against a cache beyond its bytes.
	extentOverhead = 128
	maxWriters     = 1024

	// wholeSegment is the position under which a segment that is held whole is found.
	wholeSegment = -1
)

var errBusy = errors.New("too many reads wait for the bucket")

// A key is the position of a slice in a segment.
type key struct {
	segment  segment.ID
	position int64
}

// An extent is a range of a segment that one GET loads, however many readers want it.
type extent struct {
	segment          segment.ID
	position, length int64
	keys             []int64
	unclaimed        bool // It was read ahead, and nobody has asked for it yet.
	element          *list.Element

	loaded   chan struct{} // Closed once the rest is set.
	data     []byte
	verified atomic.Bool // The data is known to be good, so its batches need no checking.
	err      error
}

func newExtent(id segment.ID, position, length int64, keys ...int64) *extent {
	return &extent{segment: id, position: position, length: length, keys: keys, loaded: make(chan struct{})}
}

func (e *extent) cost() int64 { return e.length + extentOverhead*int64(1+len(e.keys)) }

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
	bucket       bucket.Bucket
	limit        int64
	loads        chan *extent
	hits, misses prometheus.Counter

	mu        sync.Mutex
	extents   map[key]*extent
	order     list.List
	bytes     int64
	unclaimed int64
	evicted   map[segment.WriterID]int64 // The highest segment number of each writer that has been dropped for room.
}

func newCache(b bucket.Bucket, limit int64, hits, misses prometheus.Counter) *cache {
	return &cache{
		bucket: b, limit: limit, loads: make(chan *extent, maxQueuedLoads), hits: hits, misses: misses,
		extents: map[key]*extent{}, evicted: map[segment.WriterID]int64{},
	}
}

func (c *cache) runLoader(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-c.loads:
			e.data, e.err = c.bucket.GetRange(ctx, e.segment.Key(), e.position, e.length)
			if e.err != nil {
				c.discard(e)
			} else if e.keys[0] == wholeSegment {
				// If the segment is damaged, each batch's own checksum says which can still be served.
				e.verified.Store(segment.Verify(e.segment, e.data) == nil)
			}
			close(e.loaded)
		}
	}
}

// discard drops an extent if this cache holds it, so that the next reader loads it afresh.
func (c *cache) discard(e *extent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.extents[key{e.segment, e.keys[0]}] == e {
		c.remove(e)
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
		e.unclaimed, c.unclaimed = false, c.unclaimed-e.length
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
	for _, position := range e.keys {
		c.extents[key{e.segment, position}] = e
	}
	e.element = c.order.PushBack(e)
	if e.unclaimed {
		c.unclaimed += e.length
	}
	for c.bytes += e.cost(); c.bytes > c.limit; {
		oldest := c.order.Front().Value.(*extent)
		c.remove(oldest)
		if len(c.evicted) >= maxWriters {
			clear(c.evicted)
		}
		c.evicted[oldest.segment.Writer] = max(c.evicted[oldest.segment.Writer], oldest.segment.Number)
	}
}

func (c *cache) remove(e *extent) {
	c.order.Remove(e.element)
	c.bytes -= e.cost()
	c.settleClaim(e)
	for _, position := range e.keys {
		if k := (key{e.segment, position}); c.extents[k] == e {
			delete(c.extents, k)
		}
	}
}
