package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
)

const acceptRetry = 100 * time.Millisecond

func (s *server) accept(ctx context.Context, nth int) {
	l := s.listeners[nth]
	var encryption *tls.Config
	if l.protocol.tls {
		encryption = s.security.certificates.Config(!l.protocol.sasl && s.identifies(l))
	}
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.complain.Do(func() { s.log.Warn("cannot accept a connection", "err", err) })
			pause.For(ctx, acceptRetry)
			continue
		}
		from := socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
		if flag := s.census.admit(from, s.cfg.Limits); flag != "" {
			s.metrics.dropped.WithLabelValues(flag).Inc()
			s.complain.Do(func() { s.log.Warn("refusing connections beyond --"+flag, "client", from) })
			_ = socket.Close()
			continue
		}
		c := s.newConn(socket.(*net.TCPConn), encryption)
		c.listener, c.login.pending = nth, l.protocol.sasl
		c.login.caller = access.Caller{Principal: access.Anonymous, Host: from}
		s.conns.Go(func() {
			defer s.census.leave(from)
			c.serve(ctx)
		})
	}
}

func (s *server) newConn(socket *net.TCPConn, encryption *tls.Config) *conn {
	c := &conn{
		server: s, socket: socket, opened: time.Now(),
		places: make(chan struct{}, ownPlaces), answered: make(chan struct{}), usedTopics: map[[16]byte]bool{},
		nudges: nudges{opened: time.Now(), fetches: map[ledger.PartitionID]time.Time{}, produces: map[ledger.PartitionID]nudge{}},
	}
	close(c.answered)
	if encryption == nil {
		c.in = bufio.NewReaderSize(socket, freeFrame)
	} else {
		c.encrypted = tls.Server(socket, encryption)
		c.in = bufio.NewReaderSize(c.encrypted, freeFrame)
	}
	return c
}
