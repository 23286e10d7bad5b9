// Package console is what every process serves over HTTP: probes, metrics and profiles.
package console

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A Server answers HTTP requests between Start and Stop.
type Server struct {
	Addr    string // As bound.
	Metrics *prometheus.Registry
	Ready   atomic.Bool

	web  http.Server
	done chan struct{}
}

// Start binds the address. The process is not ready until the caller says so.
func Start(address string, log *slog.Logger) (*Server, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	s := &Server{Addr: l.Addr().String(), Metrics: prometheus.NewRegistry(), done: make(chan struct{})}
	s.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.web = http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() {
		defer close(s.done)
		if err := s.web.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving HTTP", "err", err)
		}
	}()
	return s, nil
}

// Stop closes every connection.
func (s *Server) Stop() {
	_ = s.web.Close()
	<-s.done
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	// An outage of Postgres leaves a gateway ready: all are equally affected, and clients need one to retry with.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready.Load() {
			http.Error(w, "starting or draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	// Not pprof.Cmdline: the command line may hold passwords.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}
