package segmenter

import (
	"container/list"
	"context"
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A buffer's limit follows the speed of the bucket. If more were in flight than the bucket can store before the deadlines,
// every chunk would be uploaded and then withdrawn. It is better to leave the excess unread in the sockets.
const (
	firstLimit = 32 << 20
	minLimit   = 4 << 20
	// The limit is what the lane has shown that it can make durable in drainTime. A lane that does less may only have had less to
	// do, so the limit falls only when an upload takes longer than slowUpload.
	drainTime  = 1500 * time.Millisecond
	slowUpload = 2 * time.Second
	// A buffer counts as crowded for this long after it was last half full, so that quiet clients do not keep changing lane.
	crowdMemory = 5 * time.Second
)

// A buffer limits the bytes in a lane, and shares them evenly among clients. A client that holds less than its share is admitted
// at once. Other requests wait while the buffer is at its limit. The bytes that it then admits are credited in even shares to the
// clients that wait, and by each client to its connections. Requests are admitted in the order in which their credit would cover
// their size.
type buffer struct {
	gauge prometheus.Gauge

	mu               sync.Mutex
	held, limit, max int64
	accounts         map[clientKey]account // Only of the clients that hold bytes or wait.
	waiting          list.List             // Of *waiter.
	credit           int64                 // The credit of a client that had been waiting from the start.
	crowdedAt        time.Time
	drained          float64 // The bytes that became durable in about the drainTime up to drainedAt.
	drainedAt        time.Time
}

type account struct {
	held    int64
	waiting int64 // How many of the client's requests wait, and so how many of its connections.
}

type waiter struct {
	client   clientKey
	bytes    int64
	cost     int64 // The client's credit that it takes to cover this request's size.
	turn     int64 // The value of the buffer's credit at which it is covered.
	admitted chan struct{}
}

// acquire takes room for some bytes, and reports false if there was none by the deadline. An empty buffer admits any size.
func (b *buffer) acquire(ctx context.Context, client clientKey, bytes int64, deadline time.Time) bool {
	w := &waiter{client: client, bytes: bytes}
	place := b.takeOrQueue(w)
	if place == nil {
		return true
	}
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
		b.waiting.Remove(place)
		b.book(client, account{waiting: -1})
		b.admit()
		return false
	}
}

// takeOrQueue returns w's place in the queue, or nil if it has taken its room.
func (b *buffer) takeOrQueue(w *waiter) *list.Element {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := b.waiting.Front()
	if first == nil && b.fits(w.bytes) || first != nil && b.mayPass(w, first.Value.(*waiter)) {
		b.book(w.client, account{held: w.bytes})
		return nil
	}
	b.book(w.client, account{waiting: 1})
	w.cost, w.admitted = w.bytes*b.accounts[w.client].waiting, make(chan struct{})
	w.turn = b.credit + w.cost
	place := b.waiting.PushBack(w)
	for ahead := place.Prev(); ahead != nil && ahead.Value.(*waiter).turn > w.turn; ahead = place.Prev() {
		b.waiting.MoveBefore(place, ahead)
	}
	b.admit()
	return place
}

func (b *buffer) release(client clientKey, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.book(client, account{held: -bytes})
	b.admit()
}

func (b *buffer) fullness() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(float64(b.held)/float64(b.limit), 1)
}

// crowdsOut reports whether the buffer is crowded through no fault of a connection that has so many bytes in flight.
func (b *buffer) crowdsOut(client clientKey, bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	crowded := b.halfFull() || time.Since(b.crowdedAt) < crowdMemory
	return crowded && bytes <= b.shareOf(client)/(b.accounts[client].waiting+1)/2
}

// spares reports whether a client can have so many more bytes now, and still leave room for a newcomer.
func (b *buffer) spares(client clientKey, bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held+bytes <= b.limit && b.accounts[client].held+bytes <= b.shareOf(client)/2
}

// observe adjusts the limit to an upload or an append that has just ended. One that failed has drained nothing.
func (b *buffer) observe(bytes int64, began time.Time, failure error) {
	if failure != nil {
		bytes = 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.drained, b.drainedAt = b.drained*math.Exp(-now.Sub(b.drainedAt).Seconds()/drainTime.Seconds())+float64(bytes), now
	if took := now.Sub(began); took > slowUpload {
		b.limit = min(b.limit, max(int64(b.drained*drainTime.Seconds()/took.Seconds()), minLimit))
		return
	}
	b.limit = min(max(b.limit, int64(b.drained)), b.max)
	b.admit()
}

// The caller of each function below must hold the buffer's lock.

// fits lets one request go beyond the limit. Otherwise the link would fall idle before each request of about the limit's size.
func (b *buffer) fits(bytes int64) bool {
	return b.held == 0 || b.held < b.limit && b.held+bytes <= b.max
}

// mayPass reports whether w is within its client's share, and leaves room for the first in the queue.
func (b *buffer) mayPass(w, first *waiter) bool {
	return b.accounts[w.client].held+w.bytes <= b.shareOf(w.client) && b.held+w.bytes <= min(2*b.limit, b.max-first.bytes)
}

func (b *buffer) shareOf(client clientKey) int64 {
	clients := int64(len(b.accounts))
	if _, known := b.accounts[client]; !known {
		clients++
	}
	return b.limit / clients
}

func (b *buffer) halfFull() bool { return b.held >= b.limit/2 }

// book adds a change to a client's account.
func (b *buffer) book(client clientKey, change account) {
	if b.halfFull() {
		b.crowdedAt = time.Now()
	}
	a := b.accounts[client]
	a.held, a.waiting, b.held = a.held+change.held, a.waiting+change.waiting, b.held+change.held
	b.gauge.Add(float64(change.held))
	b.accounts[client] = a
	if a == (account{}) {
		delete(b.accounts, client)
	}
}

func (b *buffer) admit() {
	for next := b.waiting.Front(); next != nil; next = b.waiting.Front() {
		w := next.Value.(*waiter)
		if !b.fits(w.bytes) {
			break
		}
		b.credit += w.cost/int64(b.waiting.Len()) + 1
		b.book(w.client, account{held: w.bytes, waiting: -1})
		b.waiting.Remove(next)
		close(w.admitted)
	}
}
