package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	connections                 prometheus.Gauge
	requestSeconds              *prometheus.HistogramVec
	badFrames, nudges           prometheus.Counter
	producedBytes, fetchedBytes prometheus.Counter
}

func newMetrics(r prometheus.Registerer) metrics {
	with := promauto.With(r)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		connections: with.NewGauge(prometheus.GaugeOpts{Name: "silt_connections", Help: "Open Kafka connections."}),
		requestSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "silt_request_seconds", Help: "Time from a Kafka request's arrival until it is answered.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16),
		}, []string{"api"}),
		badFrames:     counter("silt_bad_frames_total", "Connections closed for a frame that could not be served."),
		nudges:        counter("silt_nudges_total", "Times that a client was told to find a partition's new gateway."),
		producedBytes: counter("silt_produced_bytes_total", "Bytes of batches that were acknowledged."),
		fetchedBytes:  counter("silt_fetched_bytes_total", "Bytes of batches that were served."),
	}
}
