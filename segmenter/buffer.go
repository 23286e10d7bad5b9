package segmenter

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A buffer's limit follows the speed of the bucket. If more were in flight than the bucket can store before the deadlines,
// every chunk would be uploaded and then withdrawn. It is better to leave the excess unread in the sockets.
const (
	firstLimit = 32 << 20
	minLimit   = 4 << 20
	// The limit halves when an upload takes longer than slowUpload, and grows with each that is quicker than quickUpload.
	slowUpload  = 2 * time.Second
	quickUpload = time.Second
)

// A buffer limits the bytes in a lane, and queues requests fairly when it is full. The bytes that it admits are credited in
// even shares to all requests that wait, and requests are admitted in the order in which their credit would cover their
// size. So producers that overload a gateway wait, and an ordinary producer does not.
type buffer struct {
	gauge prometheus.Gauge

	mu               sync.Mutex
	held, limit, max int64
	waiting          list.List // Of *waiter.
	share            int64     // The credit of a request that had been waiting from the start.
	halved           time.Time
}

type waiter struct {
	bytes    int64
	turn     int64 // The value of the buffer's share at which this request's credit covers its size.
	admitted chan struct{}
}

// acquire takes room for some bytes, and reports false if there was none by the deadline. An empty buffer admits any size.
func (b *buffer) acquire(ctx context.Context, bytes int64, deadline time.Time) bool {
	b.mu.Lock()
	w := &waiter{bytes: bytes, turn: b.share + bytes, admitted: make(chan struct{})}
	element := b.waiting.PushBack(w)
	for ahead := element.Prev(); ahead != nil && ahead.Value.(*waiter).turn > w.turn; ahead = element.Prev() {
		b.waiting.MoveBefore(element, ahead)
	}
	b.admit()
	b.mu.Unlock()

	select {
	case <-w.admitted:
		return true
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-w.admitted:
		return true
	default:
		b.waiting.Remove(element)
		b.admit()
		return false
	}
}

func (b *buffer) release(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= bytes
	b.gauge.Sub(float64(bytes))
	b.admit()
}

func (b *buffer) fullness() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(float64(b.held)/float64(b.limit), 1)
}

// observe adjusts the limit to an upload that has just ended.
func (b *buffer) observe(bytes int64, began time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch took := time.Since(began); {
	case took < quickUpload:
		b.limit = min(b.limit+bytes, b.max)
		b.admit()
	case took > slowUpload && began.After(b.halved): // An upload from before the last halving says nothing of the new limit.
		b.limit, b.halved = min(max(min(b.limit, b.held)/2, minLimit), b.max), time.Now()
	}
}

func (b *buffer) admit() {
	for next := b.waiting.Front(); next != nil; next = b.waiting.Front() {
		w := next.Value.(*waiter)
		if b.held > 0 && b.held+w.bytes > b.limit {
			break
		}
		b.held, b.share = b.held+w.bytes, b.share+w.bytes/int64(b.waiting.Len())+1
		b.gauge.Add(float64(w.bytes))
		b.waiting.Remove(next)
		close(w.admitted)
	}
}
