package reader

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/internal/progress"
)

// A load begins only when its cache has room to keep the bytes until they are served. Until then it waits in line.
// So memory is bounded however many readers there are, and no download is thrown away to make room for the next.
//
// Room comes from extents that nobody is loading or sending, oldest first. A log's bytes are read soon after they are
// loaded and then seldom again, so a policy that favours what has been used often would drop just the wrong ones.

const (
	// maxQueuedLoads bounds the loads that wait for room or for a loader. Beyond it a read fails, and its client tries again.
	maxQueuedLoads = 4096
	// A load stays in line from one fetch of its reader to the next. It is dropped if nobody asks for it for abandonedAfter.
	abandonedAfter = 3 * turnTimeout

	// An extent with a bookmark is kept for a grace period after its last use, even if loads wait for its room. The grace is twice
	// as long as the extent took to load, and at least minGrace. So where downloads are slow the bytes wait for their reader, and
	// where they are fast a slow reader does not hold the others up.
	minGrace = 250 * time.Millisecond
	// After its grace, an extent with a bookmark is still dropped only as a last resort, until it has been unused for
	// bookmarkLife.
	bookmarkLife = 10 * time.Second
	// retryPace is how often a cache whose line cannot move checks whether a grace has ended.
	retryPace = 50 * time.Millisecond

	// maxWriters bounds cache.evicted, which is cleared when it is full.
	maxWriters = 1024
)

var (
	errBusy      = errors.New("too many reads wait for the bucket")
	errAbandoned = errors.New("nobody waits for this load any more")
)

func (c *cache) runLoader(ctx context.Context, load func(context.Context, *extent)) {
	ctx = progress.Observe(ctx, func() { c.moved.Store(time.Now().UnixMilli()) })
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-c.loads:
			began := time.Now()
			load(ctx, e)
			c.finishLoad(e, began)
		}
	}
}

// isMoving reports whether any load has received bytes lately. That distinguishes a slow or full link from a store that has
// stopped answering.
func (c *cache) isMoving() bool { return time.Since(time.UnixMilli(c.moved.Load())) < turnTimeout }

func (c *cache) finishLoad(e *extent, began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.err != nil {
		c.remove(e)
	}
	now := time.Now()
	e.loadTime = now.Sub(began)
	close(e.loaded)
	c.unuse(e, now)
	c.admit(now)
}

// The functions below need the cache's lock.

// enqueue puts an extent at the end of the line. The caller must then call admit.
func (c *cache) enqueue(e *extent) {
	if len(c.line)+len(c.loads) >= maxQueuedLoads {
		e.refuse(errBusy)
		return
	}
	c.index(e)
	c.tickets++
	e.ticket, c.line = c.tickets, append(c.line, e)
}

// admit starts the loads at the front of the line, for as long as the cache is below its limit. The last of those loads may take
// the cache over the limit. Otherwise a record that is larger than the cache could never be read.
func (c *cache) admit(now time.Time) {
	for len(c.line) > 0 {
		e := c.line[0]
		switch {
		case e.users == 0 && now.Sub(e.lastUsed) > abandonedAfter:
			c.remove(e)
			e.refuse(errAbandoned)
		case c.evictSpent(c.limit-e.cost(), now) || c.evictOverdue(max(c.limit-1, 0), now):
			c.startLoad(e)
		default:
			c.retrySoon()
			return
		}
		c.line[0], c.line = nil, c.line[1:]
	}
	c.evictSpent(c.limit, now)
}

func (c *cache) retrySoon() {
	if c.retry == nil {
		c.retry = time.AfterFunc(retryPace, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.retry = nil
			c.admit(time.Now())
		})
	}
}

func (c *cache) startLoad(e *extent) {
	c.charge(e)
	e.users++
	c.loads <- e // This never blocks, since enqueue bounds the line and the channel together.
}

func (c *cache) charge(e *extent) {
	e.charged, e.element = e.cost(), c.order.PushBack(e)
	c.bytes += e.charged
	close(e.admitted)
}

// evictSpent drops extents that no reader is expected back for. It reports whether that got the cache down to target.
func (c *cache) evictSpent(target int64, now time.Time) bool {
	return c.evict(target, func(e *extent) bool { return len(e.bookmarks) == 0 || c.isIdle(e, now) })
}

func (c *cache) isIdle(e *extent, now time.Time) bool {
	return now.Sub(e.lastUsed) > max(bookmarkLife, c.grace(e))
}

// evictOverdue drops extents whose readers have not come back in time. It reports whether that got the cache down to target.
func (c *cache) evictOverdue(target int64, now time.Time) bool {
	return c.evict(target, func(e *extent) bool { return now.Sub(e.lastUsed) > c.grace(e) })
}

func (c *cache) grace(e *extent) time.Duration { return max(c.minGrace, 2*e.loadTime) }

func (c *cache) evict(target int64, mayGo func(*extent) bool) bool {
	for next := c.order.Front(); next != nil && c.bytes > target; {
		e := next.Value.(*extent)
		next = next.Next()
		if e.users > 0 || !mayGo(e) {
			continue
		}
		c.remove(e)
		if len(c.evicted) >= maxWriters {
			clear(c.evicted)
		}
		c.evicted[e.Segment.Writer] = max(c.evicted[e.Segment.Writer], e.Segment.Number)
	}
	return c.bytes <= target
}
