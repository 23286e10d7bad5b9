// Package web is what every process serves over HTTP: probes, metrics and profiles, and on a gateway the console's pages and the APIs.
package web

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

// maxConnections bounds the connections to each port, and so their memory. Further clients wait.
const maxConnections = 1000

// Config says where a Server listens. HTTP and Logger are required.
type Config struct {
	HTTP   string      // On this address, pages and profiles are served only to callers on loopback.
	Web    string      // On this address, they are served to callers from anywhere.
	TLS    *tls.Config // It applies only to Web.
	Hosts  []string    // The names that pages and profiles answer to, besides localhost and IP addresses.
	APIs   []string    // Paths such as /registry, under which Serve will put handlers.
	Logger *slog.Logger
}

// A Server answers HTTP requests between Start and Stop.
type Server struct {
	Addr, WebAddr string // The addresses that were bound. WebAddr is empty without Config.Web.
	Metrics       *prometheus.Registry
	// OnScrape holds the collectors that run only for a request to /metrics. They are too costly for the other readers of Metrics.
	OnScrape *prometheus.Registry
	Ready    atomic.Bool

	log      *slog.Logger
	hosts    []string
	trouble  atomic.Pointer[string]
	cluster  atomic.Pointer[string]
	encrypts bool
	guard    atomic.Pointer[Guard]
	pages    atomic.Pointer[http.Handler]
	apis     map[string]*api
	servers  []*http.Server
	serving  sync.WaitGroup
}

// Start binds the addresses and begins to serve. /readyz fails until the caller sets Ready.
func Start(cfg Config) (_ *Server, err error) {
	s := &Server{Metrics: prometheus.NewRegistry(), OnScrape: prometheus.NewRegistry(), log: cfg.Logger, encrypts: cfg.TLS != nil}
	s.OnScrape.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.apis = map[string]*api{}
	for _, prefix := range cfg.APIs {
		s.apis[prefix] = &api{}
	}
	if s.hosts, err = parseHosts(cfg.Hosts); err != nil {
		return nil, err
	}
	if s.Addr, err = s.listen(httpPort, cfg.HTTP, nil); err != nil {
		return nil, err
	}
	if cfg.Web == "" {
		return s, nil
	}
	if s.WebAddr, err = s.listen(webPort, cfg.Web, cfg.TLS); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) listen(on port, address string, encryption *tls.Config) (bound string, _ error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return "", fmt.Errorf("%s: %w", on, err)
	}
	l = netutil.LimitListener(l, maxConnections)
	server := &http.Server{Handler: s.routes(on), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10}
	if encryption != nil {
		l = tls.NewListener(l, encryption)
		server.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelDebug) // Any caller could fill the log with failed handshakes.
	}
	s.servers = append(s.servers, server)
	s.serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("stopped serving HTTP", "flag", on, "err", err)
		}
	})
	return l.Addr().String(), nil
}

// LogAttr names the address of --web in a log line, if there is one.
func (s *Server) LogAttr() slog.Attr {
	if s.WebAddr == "" {
		return slog.Attr{}
	}
	return slog.String("web", s.WebAddr)
}

// Explain adds a line to the answers of /readyz, which says what the process is waiting for. An empty text removes it.
func (s *Server) Explain(trouble string) { s.trouble.Store(&trouble) }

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
	for _, server := range s.servers {
		_ = server.Close()
	}
	s.serving.Wait()
}

func (s *Server) routes(on port) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if cluster := s.cluster.Load(); cluster != nil {
			w.Header().Set(ClusterHeader, *cluster)
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	// A gateway stays ready during an outage of Postgres, because all gateways are equally affected, and clients need one to retry with.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready.Load() {
			http.Error(w, "starting or draining", http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "ok")
		}
		if trouble := s.trouble.Load(); trouble != nil && *trouble != "" {
			_, _ = fmt.Fprintln(w, *trouble)
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{s.Metrics, s.OnScrape}, promhttp.HandlerOpts{}))
	// pprof.Cmdline is left out, because the command line may hold passwords.
	mux.HandleFunc("GET /debug/pprof/", s.guarded(on, pprof.Index))
	mux.HandleFunc("GET /debug/pprof/profile", s.guarded(on, pprof.Profile))
	mux.HandleFunc("GET /debug/pprof/trace", s.guarded(on, pprof.Trace))
	mux.HandleFunc("GET /", s.guarded(on, s.servePage))
	s.routeAPIs(on, mux)
	return withoutFinalSlashes(mux)
}

// withoutFinalSlashes serves a path that ends in slashes as the path without them. The index of profiles keeps its slash, because
// its links are relative.
func withoutFinalSlashes(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		escaped := r.URL.EscapedPath() // A slash that is escaped belongs to a name.
		trimmed := strings.TrimRight(escaped, "/")
		if trimmed != escaped && trimmed != "" && trimmed != "/debug/pprof" {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = r.URL.Path[:len(r.URL.Path)-(len(escaped)-len(trimmed))], trimmed
		}
		next.ServeHTTP(w, r)
	})
}
