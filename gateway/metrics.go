package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveHTTP serves the probes, metrics and profiles until stop is called.
func (s *server) serveHTTP(l net.Listener) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	// An outage of Postgres leaves a gateway ready: all are equally affected, and clients need one to retry with.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() {
			http.Error(w, "starting or draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	// Not pprof.Cmdline: the command line may hold passwords.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)

	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := web.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("stopped serving HTTP", "err", err)
		}
	}()
	return func() {
		_ = web.Close()
		<-done
	}
}

type metrics struct {
	connections                 prometheus.Gauge
	requestSeconds              *prometheus.HistogramVec
	badFrames                   prometheus.Counter
	producedBytes, fetchedBytes prometheus.Counter
}

func newMetrics(r prometheus.Registerer) metrics {
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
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
		producedBytes: counter("silt_produced_bytes_total", "Bytes of batches that were acknowledged."),
		fetchedBytes:  counter("silt_fetched_bytes_total", "Bytes of batches that were served."),
	}
}
