package bucket

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// A size class's threshold is worked out from its last latencyWindow attempts. Until it has minLatencies, it is firstThreshold.
	latencyWindow  = 100
	minLatencies   = 10
	firstThreshold = time.Second
	minThreshold   = 20 * time.Millisecond // A shorter delay is as likely to arise in this process as in the store.

	// Hedges are paid for by successes, so that a store that is slow for everyone is not sent everything twice.
	successesPerHedge = 10
	maxHedgeBurst     = 10
)

// A hedge is a second copy of a slow request. A hedger decides when to send one, and whether the budget allows it.
type hedger struct {
	mu        sync.Mutex
	latencies map[sizeClass][]time.Duration // Oldest first.
	credit    int                           // The budget. Each success adds its weight.
	maxCredit int
}

// sizeClass groups sizes that take about as long: all below 256 KiB, then one class per doubling.
type sizeClass int

func classOf(size int64) sizeClass { return sizeClass(bits.Len64(uint64(size) >> 18)) }

func newHedger(enabled bool) *hedger {
	h := &hedger{latencies: map[sizeClass][]time.Duration{}}
	if enabled {
		h.maxCredit = maxHedgeBurst * successesPerHedge
		h.credit = h.maxCredit
	}
	return h
}

// threshold is how long a request of this size may take before it counts as slow.
func (h *hedger) threshold(size int64) time.Duration {
	h.mu.Lock()
	recent := slices.Clone(h.latencies[classOf(size)])
	h.mu.Unlock()

	if len(recent) < minLatencies {
		return firstThreshold
	}
	slices.Sort(recent)
	median, p95 := recent[len(recent)/2], recent[(len(recent)-1)*95/100]
	// Where latencies are close together, a hedge sent at p95 could not overtake the first request.
	return max(p95, 2*median, minThreshold)
}

// observe records a successful attempt. Its latency counts from the first request even if the hedge won, because leaving out
// the slow requests would drag the threshold down.
func (h *hedger) observe(size int64, latency time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()

	class := classOf(size)
	recent := h.latencies[class]
	if len(recent) == latencyWindow {
		recent = recent[1:]
	}
	h.latencies[class] = append(recent, latency)
	h.credit = min(h.credit+weight(size), h.maxCredit)
}

// spend takes one hedge from the budget, if it has one.
func (h *hedger) spend(size int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()

	cost := successesPerHedge * weight(size)
	if h.credit < cost {
		return false
	}
	h.credit -= cost
	return true
}

// weight is what a request counts for in the budget. It grows with the size, which keeps hedges to about a tenth of the
// bytes as well as of the requests. Otherwise hedges of large requests would fill a narrow link.
func weight(size int64) int { return min(max(1, int(size/mib)), maxHedgeBurst) }
