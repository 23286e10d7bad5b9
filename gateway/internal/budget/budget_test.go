package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const limit = 1 << 20

// A client owns a hold. Evicting the client releases the hold, as the end of a connection does.
type client struct {
	*Hold
	evicted atomic.Bool
}

func newClient(b *Budget, size int64) *client {
	c := &client{}
	c.Hold = b.Hold(size, func() {
		c.evicted.Store(true)
		c.Release()
	})
	return c
}

func holding(t *testing.T, b *Budget, size int64) *client {
	t.Helper()
	c := newClient(b, size)
	if !c.TryGrow(size) {
		t.Fatalf("no room for %d bytes beside %d", size, b.Held())
	}
	return c
}

// full returns a budget that has no room, either inside its limit or outside it.
func full(t *testing.T) (b *Budget, inside, outside *client) {
	t.Helper()
	b = New(limit)
	return b, holding(t, b, limit), holding(t, b, limit)
}

// queue puts a new hold in line. The channel gets the outcome.
func queue(ctx context.Context, b *Budget, size int64) (*client, chan error) {
	c, outcome := newClient(b, size), make(chan error, 1)
	go func() { outcome <- c.Grow(ctx, size) }()
	synctest.Wait()
	return c, outcome
}

func expect(t *testing.T, ok bool, otherwise string) {
	t.Helper()
	if !ok {
		t.Fatal(otherwise)
	}
}

func TestHoldWaitsUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, inside, outside := full(t)
		c, granted := queue(t.Context(), b, 100)
		inside.Return(99)
		time.Sleep(time.Hour)
		expect(t, len(granted) == 0, "granted without room")
		expect(t, !inside.evicted.Load() && !outside.evicted.Load(), "a hold that does not need its client was evicted")
		inside.Return(1)
		expect(t, <-granted == nil, "not granted")
		for _, each := range []*client{c, inside, outside, c} {
			each.Release()
		}
		expect(t, b.Held() == 0 && len(b.holds) == 0 && b.outside == nil, "something is still held")
	})
}

func TestHoldLargerThanTheLimitLeavesItToOthers(t *testing.T) {
	b := New(limit)
	huge := holding(t, b, 10*limit)
	holding(t, b, limit)
	expect(t, !newClient(b, 1).TryGrow(1), "two holds are outside the limit")
	expect(t, huge.TryGrow(20*limit), "the hold outside the limit cannot finish")
}

func TestWithdrawnHoldLetsTheNextOneIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, inside, _ := full(t)
		inside.Return(150)
		ctx, cancel := context.WithCancel(t.Context())
		_, first := queue(ctx, b, 200)
		b.share += 200 // The first has waited long.
		_, second := queue(t.Context(), b, 100)
		expect(t, len(second) == 0, "the line was jumped")
		cancel()
		expect(t, errors.Is(<-first, context.Canceled) && <-second == nil, "the line did not move")
	})
}

func TestStalledHoldsAreEvictedOnlyAsFarAsOthersNeedRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, older, newer := full(t)
		older.AwaitClient(time.Now())
		newer.AwaitClient(time.Now().Add(time.Second))
		time.Sleep(time.Hour)
		expect(t, !older.evicted.Load(), "evicted though nobody needs the room")
		_, granted := queue(t.Context(), b, 100)
		expect(t, <-granted == nil && older.evicted.Load(), "the longest stalled was not evicted")
		expect(t, !newer.evicted.Load(), "more were evicted than needed")
	})
}

func TestFailedTryMakesRoomForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, inside, _ := full(t)
		inside.AwaitClient(time.Now())
		c := newClient(b, 100)
		time.Sleep(StallTime / 2)
		expect(t, !c.TryGrow(100) && !inside.evicted.Load(), "evicted before it had stalled")
		time.Sleep(StallTime)
		expect(t, !c.TryGrow(100) && c.TryGrow(100), "no room was made")
	})
}

func TestTrickleCountsAsAStall(t *testing.T) {
	for perSecond, want := range map[int]bool{limit / progressParts: false, limit / progressParts / 4: true} {
		synctest.Test(t, func(t *testing.T) {
			b, c, _ := full(t)
			c.AwaitClient(time.Now())
			queue(t.Context(), b, 100)
			for range 10 {
				time.Sleep(time.Second)
				c.Moved(perSecond)
			}
			if c.evicted.Load() != want {
				t.Errorf("at %d bytes a second, evicted is %v", perSecond, !want)
			}
		})
	}
}

// flood starts clients that each hold size bytes for a second, again and again until the test ends.
func flood(t *testing.T, b *Budget, clients int, size int64) {
	t.Helper()
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for i := range clients {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * time.Millisecond)
			for t.Context().Err() == nil {
				c := newClient(b, size)
				if c.Grow(t.Context(), size) == nil {
					time.Sleep(time.Second)
				}
				c.Release()
			}
		})
	}
}

func TestNeitherSmallNorLargeHoldsStarveTheOthers(t *testing.T) {
	for name, c := range map[string]struct {
		flood, size int64
		within      time.Duration
	}{
		"small among large": {limit / 4, limit / 256, 2 * time.Second}, // The whole line takes 20 s.
		"large among small": {limit / 16, limit, 2 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := New(limit)
			flood(t, b, 100, c.flood)
			for range 10 {
				time.Sleep(7 * time.Second)
				ctx, cancel := context.WithTimeout(t.Context(), c.within)
				h := newClient(b, c.size)
				expect(t, h.Grow(ctx, c.size) == nil, name+": it waited too long")
				cancel()
				h.Release()
			}
		})
	}
}

func TestGrowingHoldsAllFinishWithinTheLimitAndOneHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const largest = 2 * limit
		b := New(limit)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var wg sync.WaitGroup
		for seed := range uint64(200) {
			wg.Go(func() {
				r := rand.New(rand.NewPCG(seed, 0))
				size := 64 + r.Int64N(largest-64)
				c := newClient(b, size)
				defer c.Release()
				for _, step := range []int64{size / 64, size / 16, size / 4, size} {
					time.Sleep(time.Duration(r.Int64N(int64(time.Second))))
					if err := c.Grow(ctx, step); err != nil || b.Held() > limit+largest {
						t.Errorf("%d bytes are held, and the error is %v", b.Held(), err)
					}
				}
			})
		}
		wg.Wait()
		expect(t, b.Held() == 0, "something is still held")
	})
}
