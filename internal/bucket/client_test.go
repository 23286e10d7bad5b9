package bucket

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

const forever = 24 * time.Hour

var errFlaky = errors.New("flaky")

// step is how the store treats one request.
type step struct {
	after time.Duration
	err   error
}

// scriptedStore is a driver that follows a script, and repeats its last step.
type scriptedStore struct {
	mu     sync.Mutex
	script []step
	bodies []parts // One for each request since the script was set.
}

func (s *scriptedStore) put(ctx context.Context, _ string, body parts, _ condition) error {
	s.mu.Lock()
	next := s.script[min(len(s.bodies), len(s.script)-1)]
	s.bodies = append(s.bodies, body)
	s.mu.Unlock()
	select {
	case <-time.After(next.after):
		return next.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *scriptedStore) read(ctx context.Context, key string, wanted *download) ([]byte, error) {
	return make([]byte, wanted.length), s.put(ctx, key, nil, always)
}

func (s *scriptedStore) list(ctx context.Context, folder string) (page, error) {
	return page{}, s.put(ctx, folder, nil, always)
}

func (s *scriptedStore) remove(ctx context.Context, keys []string) (verdicts, error) {
	return verdicts{keys[0]: nil}, s.put(ctx, keys[0], nil, always)
}

type clientTest struct {
	*testing.T
	client *client
	store  *scriptedStore
}

func testClient(t *testing.T, hedge bool, story func(clientTest)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := &scriptedStore{}
		story(clientTest{T: t, client: newClient(store, hedge), store: store})
	})
}

type outcome struct {
	took     time.Duration
	requests int
	err      error
}

func (c clientTest) play(script []step, call func() error) outcome {
	c.store.script, c.store.bodies = script, nil
	start := time.Now()
	err := call()
	synctest.Wait()
	return outcome{time.Since(start), len(c.store.bodies), err}
}

func (c clientTest) put(size int, script ...step) outcome {
	return c.play(script, func() error { return c.client.Put(c.Context(), "key", bytes.Repeat([]byte{1}, size)) })
}

func (c clientTest) get(size int64, script ...step) outcome {
	return c.play(script, func() error {
		_, err := c.client.GetRange(c.Context(), "key", 0, size)
		return err
	})
}

func (c clientTest) accustom(size int, latency time.Duration) {
	for range latencyWindow {
		c.put(size, step{after: latency})
	}
}

// want compares outcomes. If want.took is zero, any duration matches, since backoff has jitter.
func (c clientTest) want(got, want outcome) {
	c.Helper()
	if want.took != 0 && got.took != want.took || got.requests != want.requests || !errors.Is(got.err, want.err) {
		c.Errorf("got %v, %d requests and error %v; want %v, %d and %v",
			got.took, got.requests, got.err, want.took, want.requests, want.err)
	}
}

func TestFailuresAreRetriedABoundedNumberOfTimes(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		c.want(c.put(1, step{err: errFlaky}, step{err: errFlaky}, step{}), outcome{requests: 3})

		first, second := c.put(1, step{err: errFlaky}), c.put(1, step{err: errFlaky})
		c.want(first, outcome{requests: maxAttempts, err: errFlaky})
		if first.took < 775*time.Millisecond || first.took > 1550*time.Millisecond || first.took == second.took {
			c.Errorf("backed off for %v and %v, want different times from 775 to 1550 ms", first.took, second.took)
		}
	})
}

func TestFinalAnswersAreNotRetried(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		for _, err := range []error{ErrNotFound, errNoBucket, errDenied, errRejected, fs.ErrPermission} {
			c.want(c.get(1, step{err: err}), outcome{requests: 1, err: err})
		}
	})
}

func TestTimeoutsGrowWithSize(t *testing.T) {
	testClient(t, false, func(c clientTest) {
		slow := step{after: 4 * time.Second}
		c.want(c.put(1, slow, step{}), outcome{requests: 2})
		c.want(c.put(8*mib, slow, step{}), outcome{took: slow.after, requests: 1})

		c.want(c.put(1, step{after: forever}), outcome{took: 10 * time.Second, requests: 4, err: errNoAnswer})
		c.want(c.put(8*mib, step{after: forever}), outcome{took: 12 * time.Second, requests: 3, err: errNoAnswer})
	})
}

func TestTheContextEndsACallAtOnce(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		for _, waiting := range []step{{after: forever}, {err: errFlaky}} {
			ctx, cancel := context.WithTimeout(c.Context(), time.Millisecond)
			got := c.play([]step{waiting}, func() error { return c.client.Put(ctx, "key", nil) })
			cancel()
			c.want(got, outcome{took: time.Millisecond, requests: 1, err: context.DeadlineExceeded})
		}
	})
}

func TestASlowRequestIsHedgedWithTheSameBytes(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		usual := step{after: 50 * time.Millisecond}
		c.want(c.get(1, step{after: forever}, usual), outcome{took: firstThreshold + usual.after, requests: 2})

		c.accustom(1000, usual.after)
		c.want(c.put(1000, step{after: forever}, usual), outcome{took: 3 * usual.after, requests: 2})
		if !slices.EqualFunc(c.store.bodies[0], c.store.bodies[1], bytes.Equal) {
			c.Error("the hedge carried other bytes")
		}
	})
}

func TestOneOfTwoRequestsMayFail(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		c.want(c.put(1, step{after: 2 * time.Second}, step{err: errFlaky}), outcome{took: 2 * time.Second, requests: 2})
	})
}

func TestLargeRequestsAreNotJudgedBySmallOnes(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		c.accustom(1000, 10*time.Millisecond)
		c.want(c.put(8*mib, step{after: 200 * time.Millisecond}), outcome{requests: 1})
	})
}

func TestAStoreThatSlowsDownIsNotSentDouble(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		c.accustom(1, 10*time.Millisecond)
		requests := 0
		for range 100 {
			requests += c.put(1, step{after: 500 * time.Millisecond}).requests
		}
		if requests > 100+maxHedgeBurst+100/successesPerHedge {
			c.Errorf("100 calls made %d requests", requests)
		}
		c.accustom(1, 500*time.Millisecond)
		c.want(c.put(1, step{after: 900 * time.Millisecond}), outcome{requests: 1})
	})
}

func TestALargeHedgeCostsMoreThanASmallOne(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		slow := step{after: 2 * firstThreshold}
		c.want(c.put(8*mib, slow), outcome{requests: 2})
		for range successesPerHedge {
			c.put(1, step{})
		}
		c.want(c.put(8*mib, slow), outcome{requests: 1})
		c.want(c.put(1, slow), outcome{requests: 2})
	})
}

func TestTheLargestRequestsAreHedgedNoMoreOftenThanOthers(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		slow := step{after: 2 * firstThreshold}
		c.want(c.get(32*mib, slow), outcome{requests: 2})
		for range successesPerHedge - 1 {
			c.want(c.get(32*mib, slow), outcome{requests: 1})
		}
	})
}

func TestHedgesStopWhileNothingSucceeds(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		for range 10 {
			c.put(1, step{after: forever})
		}
		if got := testutil.ToFloat64(c.client.puts.metrics.hedges); got != maxHedgeBurst {
			c.Errorf("sent %v hedges, want %d", got, maxHedgeBurst)
		}
		c.accustom(1, 10*time.Millisecond)
		c.want(c.put(1, step{after: forever}, step{}), outcome{took: minThreshold, requests: 2})
	})
}

func TestHedgingCutsTheTailForFewRequests(t *testing.T) {
	const calls = 5000
	testClient(t, true, func(c clientTest) {
		random := rand.New(rand.NewPCG(1, 1))
		// A lognormal fit to published latencies of S3's GETs, whose p99.9 is 183 ms.
		draw := func() step { return step{after: time.Duration(27e6 * math.Exp(0.62*random.NormFloat64()))} }
		var took []time.Duration
		requests := 0
		for range calls {
			got := c.get(1, draw(), draw())
			took, requests = append(took, got.took), requests+got.requests
		}
		slices.Sort(took)
		if tail := took[calls*999/1000]; tail > 150*time.Millisecond || requests > calls*107/100 {
			c.Errorf("p99.9 is %v, for %d requests in %d calls", tail, requests, calls)
		}
	})
}

func TestMetricsCountEveryRequest(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		registry := prometheus.NewRegistry()
		if err := c.client.metrics.register(registry); err != nil {
			c.Fatal(err)
		}
		c.put(100, step{err: errFlaky}, step{after: forever}, step{})
		c.get(7, step{after: forever}, step{after: forever}, step{})
		c.get(7, step{err: ErrNotFound})
		c.play([]step{{after: forever}, {}}, func() error { return c.client.list(c.Context(), "folder/", nil) })
		c.play([]step{{after: forever}, {}}, func() error {
			_, err := c.client.Delete(c.Context(), []string{"key"})
			return err
		})

		const want = `
# HELP silt_bucket_bytes_total Bytes moved by successful requests to the bucket.
# TYPE silt_bucket_bytes_total counter
silt_bucket_bytes_total{op="delete"} 0
silt_bucket_bytes_total{op="get"} 7
silt_bucket_bytes_total{op="list"} 0
silt_bucket_bytes_total{op="put"} 100
# HELP silt_bucket_hedges_total Second requests sent to the bucket because the first was slow.
# TYPE silt_bucket_hedges_total counter
silt_bucket_hedges_total{op="delete"} 0
silt_bucket_hedges_total{op="get"} 1
silt_bucket_hedges_total{op="list"} 0
silt_bucket_hedges_total{op="put"} 1
# HELP silt_bucket_requests_total Requests sent to the bucket, retries and hedges included.
# TYPE silt_bucket_requests_total counter
silt_bucket_requests_total{op="delete",result="ok"} 1
silt_bucket_requests_total{op="delete",result="timeout"} 1
silt_bucket_requests_total{op="get",result="not_found"} 1
silt_bucket_requests_total{op="get",result="ok"} 1
silt_bucket_requests_total{op="get",result="timeout"} 2
silt_bucket_requests_total{op="list",result="ok"} 1
silt_bucket_requests_total{op="list",result="timeout"} 1
silt_bucket_requests_total{op="put",result="canceled"} 1
silt_bucket_requests_total{op="put",result="error"} 1
silt_bucket_requests_total{op="put",result="ok"} 1
`
		if err := testutil.GatherAndCompare(registry, strings.NewReader(want),
			"silt_bucket_bytes_total", "silt_bucket_hedges_total", "silt_bucket_requests_total"); err != nil {
			c.Error(err)
		}
	})
}
