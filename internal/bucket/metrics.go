package bucket

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/progress"
)

// metrics count requests as the store bills them: every retry and every hedge counts as a request.
type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	bytes    *prometheus.CounterVec
	hedges   *prometheus.CounterVec
}

func newMetrics() *metrics {
	return &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_bucket_requests_total",
			Help: "Requests sent to the bucket, retries and hedges included.",
		}, []string{"op", "result"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "silt_bucket_request_seconds",
			Help:    "Time from sending a request to the bucket until its last byte or its failure.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}, []string{"op"}),
		bytes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_bucket_bytes_total",
			Help: "Bytes moved by successful requests to the bucket.",
		}, []string{"op"}),
		hedges: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_bucket_hedges_total",
			Help: "Second requests sent to the bucket because the first was slow.",
		}, []string{"op"}),
	}
}

func (m *metrics) register(registry prometheus.Registerer) error {
	for _, collector := range []prometheus.Collector{m.requests, m.seconds, m.bytes, m.hedges} {
		if err := registry.Register(collector); err != nil {
			return fmt.Errorf("register metrics: %w", err)
		}
	}
	return nil
}

// opMetrics are the metrics of one operation.
type opMetrics struct {
	requests      *prometheus.CounterVec
	seconds       prometheus.Observer
	bytes, hedges prometheus.Counter
}

func (m *metrics) of(op string) opMetrics {
	return opMetrics{
		requests: m.requests.MustCurryWith(prometheus.Labels{"op": op}),
		seconds:  m.seconds.WithLabelValues(op),
		bytes:    m.bytes.WithLabelValues(op),
		hedges:   m.hedges.WithLabelValues(op),
	}
}

func (m opMetrics) observe(result string, bytes int, took time.Duration) {
	m.requests.WithLabelValues(result).Inc()
	m.seconds.Observe(took.Seconds())
	if result == resultOK {
		m.bytes.Add(float64(bytes))
	}
}

const resultOK = "ok"

func resultOf(ctx context.Context, err error) string {
	switch {
	case err == nil:
		return resultOK
	case errors.Is(err, ErrNotFound):
		return "not_found"
	case errors.Is(err, ErrExists):
		return "exists"
	case errors.Is(ctx.Err(), context.DeadlineExceeded), errors.Is(context.Cause(ctx), progress.ErrStalled):
		return "timeout"
	case ctx.Err() != nil, errors.Is(err, errReplaced):
		return "canceled"
	default:
		return "error"
	}
}
