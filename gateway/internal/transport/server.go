// Package transport serves Kafka connections. It accepts them, logs their clients in, reads requests within the memory limits,
// and sends the responses in order. It is given the table of APIs, and knows no handler.
package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/storednames"
)

const acceptRetry = 100 * time.Millisecond

// Config is what a Server needs.
type Config struct {
	APIs   api.Table
	Limits Limits
	Memory Memory
	Drain  *api.Drain

	Authorizer      *api.Authorizer
	Quotas          *api.Quotas
	Logins          *auth.Logins
	Certificates    *auth.Certificates // Nil without TLS.
	SessionLifetime time.Duration      // Zero means that a login lasts as long as its password or token is valid.

	Policy      func() *access.Policy // Returns the current users, ACLs and quotas.
	StoredNames *storednames.Store
	Log         *slog.Logger
	Metrics     Metrics
	Meter       *meter.Meter
}

// Metrics are what a Server reports about its connections and requests.
type Metrics struct {
	Connections    prometheus.Gauge
	RequestSeconds *prometheus.HistogramVec // By API.
	Dropped        *prometheus.CounterVec   // By reason.
	Errors         *prometheus.CounterVec   // By API and code.
}

// A Server serves the connections of all of a gateway's listeners.
type Server struct {
	Config

	counts              connCounts
	sharedTokens        chan struct{}
	logRefusal, logDrop rate.Sometimes
}

// New returns a Server. It serves nobody until Serve is called.
func New(cfg Config) *Server {
	return &Server{
		Config: cfg, counts: connCounts{byAddress: map[netip.Addr]int{}}, sharedTokens: make(chan struct{}, sharedTokens),
		logRefusal: rate.Sometimes{Interval: 10 * time.Second}, logDrop: rate.Sometimes{Interval: time.Second},
	}
}

// Connections returns how many connections are open.
func (s *Server) Connections() int { return s.counts.count() }

// Serve serves the clients of l, which is the gateway's nth listener, with TLS unless encryption is nil.
// It returns once l is closed and all of its connections have ended. Ending ctx closes the connections.
func (s *Server) Serve(ctx context.Context, l Listener, nth int, encryption *tls.Config) {
	var conns sync.WaitGroup
	defer conns.Wait()
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.logRefusal.Do(func() { s.Log.Warn("cannot accept a connection", "err", err) })
			pause.For(ctx, acceptRetry)
			continue
		}
		from := socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
		if flag := s.counts.admit(from, s.Limits); flag != "" {
			s.Metrics.Dropped.WithLabelValues(flag).Inc()
			s.logRefusal.Do(func() { s.Log.Warn("refusing connections beyond --"+flag, "client", from) })
			_ = socket.Close()
			continue
		}
		c := s.newConn(socket.(*net.TCPConn), encryption)
		c.shared.Listener = nth
		c.login.required, c.login.pending = l.Protocol.SASL, l.Protocol.SASL
		c.login.caller = access.Caller{Principal: access.Anonymous, Host: from}
		conns.Go(func() {
			defer s.counts.leave(from)
			c.serve(ctx)
		})
	}
}

func (s *Server) newConn(socket *net.TCPConn, encryption *tls.Config) *conn {
	c := &conn{server: s, socket: socket, requestTokens: make(chan struct{}, ownTokens), answered: make(chan struct{})}
	c.shared = api.Conn{Opened: time.Now(), Gone: c.clientGone}
	close(c.answered)
	if encryption == nil {
		c.in = bufio.NewReaderSize(socket, freeFrame)
	} else {
		c.encrypted = tls.Server(socket, encryption)
		c.in = bufio.NewReaderSize(c.encrypted, freeFrame)
	}
	return c
}
