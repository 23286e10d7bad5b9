package segmenter

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func newBuffer(limit, most int64) *buffer {
	return &buffer{limit: limit, max: most, accounts: map[clientKey]account{}, gauge: prometheus.NewGauge(prometheus.GaugeOpts{})}
}

// flood starts connections that pipeline requests of one size until the test ends. All that is admitted within a second is released
// together, as a chunk's writes are. flood returns the count of their requests that were admitted.
func flood(t *testing.T, b *buffer, client clientKey, connections int, bytes int64) *atomic.Int64 {
	var admitted atomic.Int64
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for range connections {
		running.Go(func() {
			for t.Context().Err() == nil && b.acquire(t.Context(), client, bytes, time.Now().Add(time.Hour)) {
				admitted.Add(1)
				running.Go(func() {
					time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
					b.release(client, bytes)
				})
				time.Sleep(time.Millisecond)
			}
		})
	}
	return &admitted
}

func TestClientWithOneConnectionGetsItsShareBesideOneWithMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBuffer(16<<20, 64<<20)
		one, many := flood(t, b, 1, 1, 1<<20), flood(t, b, 2, 50, 1<<20)
		time.Sleep(time.Minute)
		if got, other := one.Load(), many.Load(); got < other*2/5 {
			t.Errorf("one connection got %d MiB, and another client's 50 got %d", got, other)
		}
	})
}

func TestClientsWithinTheirSharesDoNotStarveAHugeRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBuffer(16<<20, 64<<20)
		// The small requests overlap, so they never leave the buffer empty by themselves.
		for client := range clientKey(2) {
			go func() {
				for t.Context().Err() == nil && b.acquire(t.Context(), client, 1<<20, time.Now().Add(time.Hour)) {
					<-time.After(time.Second)
					b.release(client, 1<<20)
				}
			}()
			time.Sleep(time.Second / 2)
		}
		t.Cleanup(func() { time.Sleep(time.Second) })
		if !b.acquire(t.Context(), 7, 100<<20, time.Now().Add(10*time.Minute)) {
			t.Error("it was never admitted")
		}
	})
}

func TestLimitIsWhatTheLaneHasShownThatItCanDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBuffer(firstLimit, 128<<20)
		upload := func(times int, bytes int64, every, took time.Duration, least, most int64) {
			t.Helper()
			for range times {
				time.Sleep(every)
				b.observe(bytes, time.Now().Add(-took), nil)
			}
			if b.limit < least || b.limit > most {
				t.Errorf("the limit is %d, want %d to %d", b.limit, least, most)
			}
		}
		upload(1000, 1<<20, time.Second, time.Second/10, firstLimit, firstLimit) // A trickle says nothing of the link.
		upload(10, 2<<20, time.Second/2, 3*time.Second, minLimit, 6<<20)
		upload(20, 8<<20, time.Second/100, time.Second/2, b.max, b.max)
	})
}

func TestAppendsThatFailDoNotRaiseTheLimit(t *testing.T) {
	quorumStory(t, func(r *rig) {
		b := &r.lanes[quorumLane].buffer
		b.limit = minLimit
		r.spools.onAppend = func(int) error { return errors.New("the disks are full") }
		r.wantError(r.crowd(minLimit/4, 2), ErrUnavailable)
		time.Sleep(time.Second)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.limit != minLimit {
			r.Errorf("the limit rose to %d", b.limit)
		}
	})
}
