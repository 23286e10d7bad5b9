package compactor

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	written, deleted, failures *prometheus.CounterVec
	damaged, cleanings, left   prometheus.Counter
	backlog, keyBacklog        *waitGauge
	kept                       prometheus.Gauge
}

// A waitGauge shows how long some work has been waiting. It computes that at each scrape,
// so it keeps rising even while the compactor is too busy or stuck to update it.
type waitGauge struct {
	prometheus.GaugeFunc
	began atomic.Pointer[time.Time]
}

// since sets when the wait began. The zero time means that nothing is waiting.
func (g *waitGauge) since(began time.Time) { g.began.Store(&began) }

func (g *waitGauge) seconds() float64 {
	began := g.began.Load()
	if began == nil || began.IsZero() {
		return 0
	}
	return max(time.Since(*began), 0).Seconds()
}

func newMetrics(r prometheus.Registerer) metrics {
	with := promauto.With(r)
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		v := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			v.WithLabelValues(value)
		}
		return v
	}
	wait := func(name, help string) *waitGauge {
		g := new(waitGauge)
		g.GaugeFunc = with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, g.seconds)
		return g
	}
	return metrics{
		written: counters("silt_compactor_written_bytes_total", "Bytes of batches that were written to merged segments.",
			"work", string(merging), string(rewriting), string(cleaning)),
		deleted:  counters("silt_compactor_deleted_segments_total", "Objects deleted from the bucket.", "kind", "dead", "orphan"),
		failures: counters("silt_compactor_failures_total", "Tasks that failed and will be tried again.", "task", "merge"),
		left: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_compactor_left_bytes_total", Help: "Bytes of batches that were left in place, and not merged.",
		}),
		damaged: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_compactor_damaged_total", Help: "Reads of segments that were missing or corrupt.",
		}),
		kept: with.NewGauge(prometheus.GaugeOpts{
			Name: "silt_compactor_deleted_topic_bytes", Help: "Bytes in this compactor's shards that are kept so that deleted topics can be undeleted.",
		}),
		cleanings: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_compactor_key_passes_total", Help: "Finished passes of key compaction over a partition.",
		}),
		backlog:    wait("silt_compactor_backlog_seconds", "Age of the oldest slice that waits for this compactor to merge it."),
		keyBacklog: wait("silt_compactor_key_backlog_seconds", "The longest that one of this compactor's partitions has been due for key compaction."),
	}
}
