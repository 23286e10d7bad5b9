// Package budget bounds the memory that all connections together hold for one purpose.
//
// A hold grows as its bytes arrive, so holds can fill the budget with none of them complete. Then the first in line
// may exceed it. And a client can stop half way, so those that have stalled are cut off when others need the room.
package budget

import (
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A hold has stalled if it has waited this long for its client.
	stallTime = 2 * time.Second
	evictPace = 100 * time.Millisecond
)

// A Budget is safe for concurrent use.
type Budget struct {
	limit int64

	mu      sync.Mutex
	held    int64
	stuck   int64 // What of that belongs to holds that wait for more.
	holds   map[*Hold]struct{}
	waiting []*Hold // By turn.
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

// A Hold is the memory of one request or response. One goroutine at a time may use it.
type Hold struct {
	budget *Budget
	turn   time.Time
	evict  func()
	since  atomic.Pointer[time.Time] // When it began to wait for its client, if it does.

	bytes, wanted int64
	granted       chan struct{}
}

// Hold returns an empty hold that will grow to about so many bytes. Each MiB puts it a second further back in line,
// so a flood of large requests does not keep small ones waiting, and none waits for ever. evict must end its connection.
func (b *Budget) Hold(size int64, evict func()) *Hold {
	return &Hold{budget: b, turn: time.Now().Add(time.Duration(size) * time.Microsecond), evict: evict}
}

// AwaitClient says that the hold needs its client to send or take some more. Calling it again says that it has.
func (h *Hold) AwaitClient() { h.since.Store(new(time.Now())) }

// ClientDone says that the hold no longer needs its client.
func (h *Hold) ClientDone() { h.since.Store(nil) }

// Resize waits until the hold can have so many bytes in all.
func (h *Hold) Resize(ctx context.Context, bytes int64) error {
	b := h.budget
	h.ClientDone()
	b.mu.Lock()
	if bytes <= h.bytes || len(b.waiting) == 0 && b.held+bytes-h.bytes <= b.limit {
		defer b.mu.Unlock()
		b.set(h, bytes)
		b.grant()
		return nil
	}
	h.wanted, h.granted, b.stuck = bytes, make(chan struct{}), b.stuck+h.bytes
	b.waiting = slices.Insert(b.waiting, sort.Search(len(b.waiting), func(i int) bool { return b.waiting[i].turn.After(h.turn) }), h)
	b.grant()
	b.mu.Unlock()

	for {
		b.evictStalled()
		select {
		case <-h.granted:
			return nil
		case <-time.After(stallTime / 4):
		case <-ctx.Done():
			b.withdraw(h)
			return ctx.Err()
		}
	}
}

// Force gives the hold bytes that are in memory already.
func (h *Hold) Force(bytes int64) {
	h.budget.mu.Lock()
	h.budget.set(h, bytes)
	h.budget.mu.Unlock()
	h.budget.evictStalled()
}

// Release gives everything back. It may be repeated.
func (h *Hold) Release() { _ = h.Resize(context.Background(), 0) }

func (b *Budget) withdraw(h *Hold) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, h); i >= 0 {
		b.waiting, b.stuck = slices.Delete(b.waiting, i, i+1), b.stuck-h.bytes
		b.grant()
	}
}

func (b *Budget) set(h *Hold, bytes int64) {
	if b.held, h.bytes = b.held+bytes-h.bytes, bytes; bytes > 0 {
		b.holds[h] = struct{}{}
	} else {
		delete(b.holds, h)
	}
}

func (b *Budget) grant() {
	for len(b.waiting) > 0 {
		h := b.waiting[0]
		if b.held+h.wanted-h.bytes > b.limit && b.held > b.stuck {
			return
		}
		b.waiting[0], b.waiting, b.stuck = nil, b.waiting[1:], b.stuck-h.bytes
		b.set(h, h.wanted)
		close(h.granted)
	}
}

// evictStalled does nothing while there is room.
func (b *Budget) evictStalled() {
	var stalled []*Hold
	b.mu.Lock()
	if now := time.Now(); (len(b.waiting) > 0 || b.held > b.limit) && now.Sub(b.evicted) > evictPace {
		b.evicted = now
		for h := range b.holds {
			if since := h.since.Load(); since != nil && now.Sub(*since) > stallTime {
				stalled = append(stalled, h)
			}
		}
	}
	b.mu.Unlock()
	for _, h := range stalled {
		h.evict()
	}
}
