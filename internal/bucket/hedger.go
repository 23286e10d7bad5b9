package bucket

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// The threshold follows the last latencyWindow attempts of a size, once there are minLatencies.
	latencyWindow  = 100
	minLatencies   = 10
	firstThreshold = time.Second
	minThreshold   = 20 * time.Millisecond // Below this, a delay is as likely ours as the store's.

	// The budget keeps a store that is slow for everyone from being sent everything twice.
	successesPerHedge = 10
	maxHedgeBurst     = 10
)

// hedger decides when a request is slow enough to send again, and whether that can be afforded.
type hedger struct {
	mu        sync.Mutex
	latencies map[sizeClass][]time.Duration // Oldest first.
	credit    int                           // In successes, by weight.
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

// observe records a successful attempt. Its latency counts from the first request even if the hedge
// won: leaving out the slow ones would drag the threshold down.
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

// weight keeps hedges to about a tenth of the bytes too, or those of large requests would fill a narrow link.
func weight(size int64) int { return min(max(1, int(size/mib)), maxHedgeBurst) }
