package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/recordapi"
	"github.com/silt/silt/gateway/internal/transport"
)

type metrics struct {
	transport          transport.Metrics
	records            recordapi.Metrics
	denials, throttled prometheus.Counter
}

func newMetrics(r prometheus.Registerer, memory transport.Memory) metrics {
	with := promauto.With(r)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "silt_connection_bytes", Help: "Memory for requests that are arriving or waiting, and for responses that are slow to leave.",
	}, func() float64 { return float64(memory.Held()) })
	failures := with.NewCounterVec(prometheus.CounterOpts{
		Name: "silt_request_errors_total", Help: "Responses that carried an error code, in any of their parts.",
	}, []string{"api", "code"})
	// Start these series at 0. An alert sees no rise in a series that first appears with its errors already counted.
	failures.WithLabelValues(kmsg.Produce.Name(), kerr.KafkaStorageError.Message)
	failures.WithLabelValues(kmsg.Produce.Name(), kerr.RequestTimedOut.Message)
	failures.WithLabelValues(kmsg.Fetch.Name(), kerr.KafkaStorageError.Message)
	return metrics{
		transport: transport.Metrics{
			Errors:      failures,
			Connections: with.NewGauge(prometheus.GaugeOpts{Name: "silt_connections", Help: "Open Kafka connections."}),
			RequestSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
				Name: "silt_request_seconds", Help: "Time from a Kafka request's arrival until it is answered.",
				Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16),
			}, []string{"api"}),
			Dropped: with.NewCounterVec(prometheus.CounterOpts{
				Name: "silt_connections_dropped_total", Help: "Connections that the gateway closed for a limit or a fault of the client.",
			}, []string{"reason"}),
		},
		denials:   counter("silt_denials_total", "Uses of a resource that ACLs refused."),
		throttled: counter("silt_throttled_seconds_total", "Pauses that quotas imposed."),
		records: recordapi.Metrics{
			Nudges:        counter("silt_nudges_total", "Times that a client was told to find a partition's new gateway."),
			ProducedBytes: counter("silt_produced_bytes_total", "Bytes of batches that were acknowledged."),
			FetchedBytes:  counter("silt_fetched_bytes_total", "Bytes of batches that were served."),
		},
	}
}

// watch registers the metrics that read from the gateway's parts, which exist only once it has joined its cluster.
func (s *server) watch() {
	gauge := func(name, help string, read func() float64) {
		promauto.With(s.web.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	gauge("silt_load", "From 0 to 1, the fullest of CPU, memory for writes and connections over the last ten seconds.", s.history.load)
	gauge("silt_gateways", "Live gateways, as this one last saw them.", func() float64 { return float64(len(s.members.Gateways())) })
	gauge("silt_share_sessions", "Sessions of share groups' members on this gateway.", func() float64 { return float64(s.shareSessions.Len()) })
	gauge("silt_lease_held", "1 while this gateway renews its lease in Postgres.", func() float64 {
		if s.members.Held() {
			return 1
		}
		return 0
	})
	s.web.OnScrape.MustRegister(s.groups.Lag(s.cfg.Security.PublicLag), s.trafficMetrics())
}
