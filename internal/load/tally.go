package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Figures are what the producer or the consumer of a load has done over some time.
type Figures struct {
	Records      int64   `json:"records"`
	PerSecond    float64 `json:"records_per_second"`
	MiBPerSecond float64 `json:"mib_per_second"`

	// Times count from when a record was due, and are exact to three digits.
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	P999 float64 `json:"p999_ms"`
	Max  float64 `json:"max_ms"`
}

// A tally keeps the records' times, in microseconds and in bounded memory.
type tally struct {
	valueBytes int64

	mu           sync.Mutex
	recent, past *hdrhistogram.Histogram
	lapped, last time.Duration // The end of the previous lap, and the time of the latest record, since the run began.
}

const longestTime = 24 * time.Hour

func newTally(valueBytes int64) *tally {
	histogram := func() *hdrhistogram.Histogram { return hdrhistogram.New(1, longestTime.Microseconds(), 3) }
	return &tally{valueBytes: valueBytes, recent: histogram(), past: histogram()}
}

func (t *tally) add(due, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = now
	// It fails only for a value outside the range that this is clamped to.
	_ = t.recent.RecordValue(min(max(now-due, 0), longestTime).Microseconds())
}

// lap returns the figures since the previous call, and starts a new lap.
func (t *tally) lap(now time.Duration) Figures {
	t.mu.Lock()
	defer t.mu.Unlock()
	figures := t.figures(t.recent, now-t.lapped)
	t.past.Merge(t.recent)
	t.recent.Reset()
	t.lapped = now
	return figures
}

// total returns the figures from the start up to the latest record.
func (t *tally) total() Figures {
	t.lap(0)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.figures(t.past, t.last)
}

func (t *tally) figures(times *hdrhistogram.Histogram, span time.Duration) Figures {
	count := times.TotalCount()
	if count == 0 {
		return Figures{}
	}
	perSecond := float64(count) / span.Seconds()
	ms := func(percentile float64) float64 { return float64(times.ValueAtPercentile(percentile)) / 1000 }
	return Figures{
		Records: count, PerSecond: perSecond, MiBPerSecond: perSecond * float64(t.valueBytes) / (1 << 20),
		P50: ms(50), P99: ms(99), P999: ms(99.9), Max: ms(100),
	}
}
