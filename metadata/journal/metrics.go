package journal

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commitSeconds, foldSeconds prometheus.Histogram
	refreshes, rebuilds        prometheus.Counter
}

func newMetrics(r prometheus.Registerer) metrics {
	with := promauto.With(r)
	seconds := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		})
	}
	return metrics{
		commitSeconds: seconds("silt_commit_seconds", "Time to commit chunks in Postgres."),
		foldSeconds:   seconds("silt_fold_seconds", "Time to fold one shard's journal into the plain tables."),
		refreshes: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_looks_total", Help: "Looks at Postgres for new entries and topics.",
		}),
		rebuilds: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_view_rebuilds_total", Help: "Views of a shard built from the plain tables.",
		}),
	}
}
