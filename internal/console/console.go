// Package console is what every process serves over HTTP: probes, metrics and profiles, and on a gateway the pages.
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
	"golang.org/x/net/netutil"
)

// maxConnections bounds the memory of HTTP clients. Those beyond it wait.
const maxConnections = 1000

// A Server answers HTTP requests between Start and Stop.
type Server struct {
	Addr    string // As bound.
	Metrics *prometheus.Registry
	// OnScrape is for the collectors that are too costly to be run whenever Metrics is read.
	OnScrape *prometheus.Registry
	Ready    atomic.Bool

	onLoopback bool
	guard      atomic.Pointer[Guard]
	pages      atomic.Pointer[http.Handler]
	web        http.Server
	done       chan struct{}
}

// Start binds the address. The process is not ready until the caller says so.
func Start(address string, log *slog.Logger) (*Server, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	s := &Server{Addr: l.Addr().String(), Metrics: prometheus.NewRegistry(), OnScrape: prometheus.NewRegistry(), done: make(chan struct{})}
	s.onLoopback = l.Addr().(*net.TCPAddr).IP.IsLoopback()
	s.OnScrape.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.web = http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10}
	go func() {
		defer close(s.done)
		if err := s.web.Serve(netutil.LimitListener(l, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving HTTP", "err", err)
		}
	}()
	return s, nil
}

// Show serves the console's pages from now on.
func (s *Server) Show(pages http.Handler) { s.pages.Store(&pages) }

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	if pages := s.pages.Load(); pages != nil {
		(*pages).ServeHTTP(w, r)
		return
	}
	http.Error(w, "Gateways serve the console, once they are ready. This process has /healthz, /readyz, /metrics and /debug/pprof/.", http.StatusNotFound)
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
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{s.Metrics, s.OnScrape}, promhttp.HandlerOpts{}))
	// Not pprof.Cmdline: the command line may hold passwords.
	mux.HandleFunc("GET /debug/pprof/", s.guarded(pprof.Index))
	mux.HandleFunc("GET /debug/pprof/profile", s.guarded(pprof.Profile))
	mux.HandleFunc("GET /debug/pprof/trace", s.guarded(pprof.Trace))
	mux.HandleFunc("GET /", s.guarded(s.servePage))
	return mux
}
