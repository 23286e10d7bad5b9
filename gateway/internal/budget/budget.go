// Package budget bounds the memory that all connections together hold for one purpose.
//
// A hold grows as its bytes arrive. So unfinished holds can fill the whole budget, and a single hold can be larger than the
// budget. To keep either case from blocking for ever, one hold at a time may grow outside the limit. A client can also stop half
// way, so holds whose clients have stalled are evicted when others need the room.
package budget

import (
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

// StallTime is how long a hold may wait for its client while others need room.
const StallTime = 2 * time.Second

const (
	// A client makes progress only by moving a sixteenth of its hold. Otherwise a trickle of bytes could keep the hold for
	// hours.
	progressParts = 16
	evictPace     = 100 * time.Millisecond
)

// A Budget is an amount of memory that holds share. It is safe for concurrent use.
type Budget struct {
	limit int64

	mu      sync.Mutex
	held    int64
	holds   map[*Hold]struct{}
	outside *Hold
	waiting []*Hold // Sorted by turn.
	// share is how many bytes each waiting hold would have had so far, had the granted bytes been dealt evenly. A hold's turn is
	// the share when it first waited, plus its size. So a flood of large requests does not keep small ones waiting, and no hold
	// waits for ever.
	share   int64
	evicted time.Time
}

// New returns a budget of so many bytes.
func New(limit int64) *Budget { return &Budget{limit: limit, holds: map[*Hold]struct{}{}} }

// Held returns the bytes in use.
func (b *Budget) Held() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held
}

// A Hold is the memory of one request or response. One goroutine at a time may use it, except to give bytes back.
type Hold struct {
	budget *Budget
	size   int64
	evict  func()
	since  atomic.Pointer[time.Time] // When it began to wait for its client, or nil if it is not waiting for it.
	moved  int64                     // The bytes that the client has moved since then.

	bytes, wanted, turn int64
	granted             chan struct{}
}

// Hold returns an empty hold that will grow to about size bytes. evict must end the hold's connection.
func (b *Budget) Hold(size int64, evict func()) *Hold {
	return &Hold{budget: b, size: size, evict: evict}
}

// AwaitClient says that from the given time the hold is waiting for its client. It can be evicted once it has waited for
// StallTime.
func (h *Hold) AwaitClient(from time.Time) {
	h.moved = 0
	h.since.Store(&from)
}

// Moved says that the client has sent or taken so many more bytes.
func (h *Hold) Moved(bytes int) {
	h.moved += int64(bytes)
	if h.moved >= h.size/progressParts {
		h.AwaitClient(time.Now())
	}
}

// StallsAt returns when the hold will have stalled, unless its client makes progress. AwaitClient must have been called.
func (h *Hold) StallsAt() time.Time { return h.since.Load().Add(StallTime) }

// ClientDone says that the hold is no longer waiting for its client, and so cannot be evicted.
func (h *Hold) ClientDone() { h.since.Store(nil) }

// Grow waits until the hold can have so many bytes in all. It calls ClientDone first, since this wait is not the client's fault.
func (h *Hold) Grow(ctx context.Context, bytes int64) error {
	b := h.budget
	h.ClientDone()
	b.mu.Lock()
	if b.takeAtOnce(h, bytes) {
		b.mu.Unlock()
		return nil
	}
	if h.turn == 0 {
		h.turn = b.share + max(h.size, bytes)
	}
	h.wanted, h.granted = bytes, make(chan struct{})
	b.waiting = slices.Insert(b.waiting, sort.Search(len(b.waiting), func(i int) bool { return b.waiting[i].turn > h.turn }), h)
	b.grant()
	b.mu.Unlock()

	for {
		b.evictStalled(0)
		select {
		case <-h.granted:
			return nil
		case <-time.After(StallTime / 4):
		case <-ctx.Done():
			b.withdraw(h)
			return ctx.Err()
		}
	}
}

// TryGrow is Grow without the wait. If it fails, it evicts stalled holds to make room for another try.
func (h *Hold) TryGrow(bytes int64) bool {
	h.budget.mu.Lock()
	taken := h.budget.takeAtOnce(h, bytes)
	h.budget.mu.Unlock()
	if !taken {
		h.budget.evictStalled(bytes)
	}
	return taken
}

// Return gives back so many bytes, or all if it has fewer.
func (h *Hold) Return(bytes int64) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.set(h, max(h.bytes-bytes, 0))
	b.grant()
}

// Release gives everything back. It may be repeated.
func (h *Hold) Release() { h.Return(1 << 62) }

func (b *Budget) withdraw(h *Hold) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, h); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
		b.grant()
	}
}

func (b *Budget) takeAtOnce(h *Hold, bytes int64) bool {
	return bytes <= h.bytes || (len(b.waiting) == 0 || h == b.outside) && b.take(h, bytes)
}

func (b *Budget) take(h *Hold, bytes int64) bool {
	if b.outside != nil && b.outside != h && b.held-b.outside.bytes+bytes-h.bytes > b.limit {
		return false
	}
	b.set(h, bytes)
	if b.held > b.limit && b.outside == nil {
		b.outside = h
	}
	return true
}

func (b *Budget) set(h *Hold, bytes int64) {
	b.held, h.bytes = b.held+bytes-h.bytes, bytes
	if bytes > 0 {
		b.holds[h] = struct{}{}
	} else {
		delete(b.holds, h)
	}
	if b.held <= b.limit {
		b.outside = nil
	}
}

func (b *Budget) grant() {
	for len(b.waiting) > 0 {
		h := b.waiting[0]
		more := h.wanted - h.bytes
		if !b.take(h, h.wanted) {
			return
		}
		b.share += more/int64(len(b.waiting)) + 1
		b.waiting[0], b.waiting = nil, b.waiting[1:]
		close(h.granted)
	}
}

// evictStalled evicts stalled holds, longest stalled first, until that frees the needed bytes and those that the waiting holds
// will need.
func (b *Budget) evictStalled(needed int64) {
	type candidate struct {
		*Hold
		since time.Time
		bytes int64
	}
	var stalled []candidate
	b.mu.Lock()
	if now := time.Now(); (needed > 0 || len(b.waiting) > 0) && now.Sub(b.evicted) > evictPace {
		b.evicted = now
		for _, h := range b.waiting {
			needed += max(h.size, h.wanted) - h.bytes
		}
		for h := range b.holds {
			if since := h.since.Load(); since != nil && now.Sub(*since) > StallTime {
				stalled = append(stalled, candidate{h, *since, h.bytes})
			}
		}
	}
	b.mu.Unlock()
	slices.SortFunc(stalled, func(a, b candidate) int { return a.since.Compare(b.since) })
	for _, c := range stalled {
		if needed <= 0 {
			return
		}
		needed -= c.bytes
		c.evict()
	}
}
