package reader

import (
	"container/list"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// A key is where a slice lies. Its position alone would not do, because the compactor joins neighbouring slices that it leaves in place.
type key struct {
	segment          segment.ID
	position, length int64
}

func keyOf(s ledger.Slice) key { return key{s.Segment, s.Position, s.Length} }

// A bookmark is where a reader stopped, and so where its next fetch is expected to begin.
type bookmark struct {
	partition ledger.PartitionID
	offset    ledger.Offset
}

// A remainder is what a reader has yet to take of the slice that its bookmark is in.
type remainder struct {
	extent *extent
	bytes  int64 // An estimate.
}

// A cache finds extents by what they hold, whether they are loaded or not yet. The code in room.go decides which of them get
// memory.
type cache struct {
	limit        int64
	minGrace     time.Duration
	loads        chan *extent // The extents that have room, and wait for a loader.
	hits, misses prometheus.Counter
	moved        atomic.Int64 // When a load last received bytes, in Unix milliseconds.

	mu        sync.Mutex
	extents   map[key]*extent          // The extents that were made for particular slices.
	chunks    map[segment.ID][]*extent // The extents of whole chunks, by position. They do not overlap.
	bookmarks map[bookmark]remainder

	line      []*extent // The extents that wait for room, first come first served.
	tickets   int64
	retry     *time.Timer // Set while the front of the line cannot get room.
	order     list.List   // The extents that have room, oldest first.
	bytes     int64
	readAhead int64                      // How many of those bytes were read ahead, and not asked for yet.
	evicted   map[segment.WriterID]int64 // For each writer, the highest segment number that was dropped for room.
}

func newCache(limit int64, hits, misses prometheus.Counter) *cache {
	return &cache{
		limit: limit, minGrace: minGrace, loads: make(chan *extent, maxQueuedLoads), hits: hits, misses: misses,
		extents: map[key]*extent{}, chunks: map[segment.ID][]*extent{}, bookmarks: map[bookmark]remainder{},
		evicted: map[segment.WriterID]int64{},
	}
}

// The functions below need the cache's lock.

// index lets readers find an extent.
func (c *cache) index(e *extent) {
	for _, s := range e.slices {
		c.extents[keyOf(s)] = e
	}
	if e.slices == nil {
		c.chunks[e.Segment] = slices.Insert(c.chunks[e.Segment], c.search(e.Segment, e.Position), e)
	}
}

// remove hides an extent from further readers. Its room is free as soon as it has no users.
func (c *cache) remove(e *extent) {
	if e.removed {
		return
	}
	e.removed = true
	if e.element != nil {
		c.order.Remove(e.element)
	}
	c.endReadAhead(e)
	c.freeIfUnused(e)
	for _, mark := range e.bookmarks {
		delete(c.bookmarks, mark)
	}
	e.element, e.bookmarks = nil, nil
	for _, s := range e.slices {
		if k := keyOf(s); c.extents[k] == e {
			delete(c.extents, k)
		}
	}
	if e.slices == nil {
		i := c.search(e.Segment, e.Position)
		c.chunks[e.Segment] = slices.Delete(c.chunks[e.Segment], i, i+1)
		if len(c.chunks[e.Segment]) == 0 {
			delete(c.chunks, e.Segment)
		}
	}
}

// use keeps an extent in memory until unuse is called.
func (c *cache) use(e *extent) {
	e.users++
	c.endReadAhead(e)
}

// unuse undoes use. The caller must then call admit, since room may have come free.
func (c *cache) unuse(e *extent, now time.Time) {
	e.users--
	e.lastUsed = now
	c.freeIfUnused(e)
}

func (c *cache) freeIfUnused(e *extent) {
	if e.removed && e.users == 0 {
		c.bytes -= e.charged
		e.charged = 0
	}
}

func (c *cache) endReadAhead(e *extent) {
	if e.readAhead {
		e.readAhead = false
		c.readAhead -= e.Length
	}
}

// setBookmark notes that a reader is expected to come back to an extent for the rest of a piece.
func (c *cache) setBookmark(p *piece, e *extent) {
	if !e.removed {
		c.clearBookmark(p.next)
		c.bookmarks[p.next] = remainder{e, bytesFrom(p.Slice, p.next.offset)}
		e.bookmarks = append(e.bookmarks, p.next)
	}
}

func (c *cache) clearBookmark(mark bookmark) {
	if e := c.bookmarks[mark].extent; e != nil {
		delete(c.bookmarks, mark)
		i := slices.Index(e.bookmarks, mark)
		e.bookmarks = slices.Delete(e.bookmarks, i, i+1)
	}
}

// search returns the index in c.chunks[id] of the first extent that ends after a position.
func (c *cache) search(id segment.ID, position int64) int {
	held := c.chunks[id]
	return sort.Search(len(held), func(i int) bool { return held[i].End() > position })
}

// around returns the extent of whole chunks that holds a position of a segment. If there is none, it returns the gap around the
// position instead. The gap begins where the previous extent ends, or at 0. It ends where the next extent begins, or at through if
// that comes first. The caller passes the end of a chunk as through.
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
