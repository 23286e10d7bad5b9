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
	extents   map[segment.ID][]*extent // By position. In the tail they do not overlap.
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
		extents: map[segment.ID][]*extent{}, bookmarks: map[bookmark]remainder{}, evicted: map[segment.WriterID]int64{},
	}
}

// The functions below need the cache's lock.

// index lets readers find an extent.
func (c *cache) index(e *extent) {
	held := c.extents[e.Segment]
	c.extents[e.Segment] = slices.Insert(held, firstAfter(held, e.Position), e)
}

// find returns an extent that holds all of a slice, or nil. One may hold only a part, because the compactor joins neighbouring slices
// that it leaves in place.
func (c *cache) find(s *ledger.Slice) *extent {
	held := c.extents[s.Segment]
	for _, e := range slices.Backward(held[:firstAfter(held, s.Position)]) {
		if e.End() >= s.Position+s.Length {
			return e
		}
	}
	return nil
}

// firstAfter returns the index of the first extent that begins after a position.
func firstAfter(held []*extent, position int64) int {
	return sort.Search(len(held), func(i int) bool { return held[i].Position > position })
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
	for mark := range e.bookmarks {
		delete(c.bookmarks, mark)
	}
	e.element, e.bookmarks = nil, nil
	c.extents[e.Segment] = slices.DeleteFunc(c.extents[e.Segment], func(other *extent) bool { return other == e })
	if len(c.extents[e.Segment]) == 0 {
		delete(c.extents, e.Segment)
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
		if e.bookmarks == nil {
			e.bookmarks = map[bookmark]bool{}
		}
		e.bookmarks[p.next] = true
	}
}

func (c *cache) clearBookmark(mark bookmark) {
	if e := c.bookmarks[mark].extent; e != nil {
		delete(c.bookmarks, mark)
		delete(e.bookmarks, mark)
	}
}

// around returns the extent of the tail that holds a position of a segment. If there is none, it returns the gap around the
// position instead. The gap begins where the previous extent ends, or at 0. It ends where the next extent begins, or at through if
// that comes first. The caller passes the end of a chunk as through.
func (c *cache) around(id segment.ID, position, through int64) (_ *extent, gap segment.Range) {
	held := c.extents[id]
	i := firstAfter(held, position)
	if i > 0 {
		if gap.Position = held[i-1].End(); gap.Position > position {
			return held[i-1], segment.Range{}
		}
	}
	if i < len(held) {
		through = min(through, held[i].Position)
	}
	gap.Segment, gap.Length = id, through-gap.Position
	return nil, gap
}
