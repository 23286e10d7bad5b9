package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/silt/silt/segmenter"
)

// Each unanswered request takes a place. A connection has a few of its own, and borrows from those that all share.
const (
	ownPlaces    = 8
	sharedPlaces = 8192
)

// A conn is one client's connection. Produces overlap; any other request is served alone, after those before it.
// Responses leave in the order of their requests.
type conn struct {
	*server
	socket    *net.TCPConn
	encrypted *tls.Conn // Nil without TLS.
	in        *bufio.Reader
	listener  int
	opened    time.Time
	login     login
	session   segmenter.Connection
	hangUp    func()
	clientID  string // Of the request that is being served alone.
	software  string // What the client has named itself, if it has.

	places   chan struct{}
	answered chan struct{} // Closed once every request so far is answered.
	lastUsed atomic.Int64  // How long after it was opened the latest answer left.
	mute     mute

	// usedTopics is those that a look at Postgres has confirmed for this connection.
	usedTopics map[[16]byte]bool
	nudges     nudges
	fetches    *fetchSession // Nil unless the client has one.
}

// A fault is a reason to close a connection that lies with its client. Its text is a metric's label.
type fault string

func (f fault) Error() string { return string(f) }

const (
	errBadFrame    fault = "bad-frame"
	errTooLarge    fault = "too-large"
	errSlow        fault = "slow"
	errIdle        fault = "idle"
	errTLS         fault = "tls"
	errNotLoggedIn fault = "not-logged-in"
)

func (c *conn) serve(ctx context.Context) {
	c.metrics.connections.Inc()
	defer c.metrics.connections.Dec()
	ctx, cancel := context.WithCancel(ctx)
	c.hangUp = func() {
		cancel()
		_ = c.socket.Close()
	}
	c.session.Gone = c.clientGone
	defer c.hangUp()
	defer context.AfterFunc(ctx, c.hangUp)()
	defer context.AfterFunc(c.drain.closing, func() { _ = c.socket.CloseRead() })()

	err := c.shakeHands(ctx)
	if err == nil {
		err = c.readRequests(ctx)
	}
	if f, ok := errors.AsType[fault](err); ok {
		c.metrics.dropped.WithLabelValues(string(f)).Inc()
		c.logDrop.Do(func() { c.log.Info("closing a connection", "client", c.socket.RemoteAddr(), "err", err) })
	} else if c.drain.closing.Err() == nil {
		c.hangUp() // The client has gone, so what it is waiting for is called off.
	}
	<-c.answered
	c.closeSession()
}

// evict closes a connection that has stalled.
func (c *conn) evict() {
	if c.socket.Close() == nil {
		c.metrics.dropped.WithLabelValues(string(errSlow)).Inc()
	}
	c.hangUp()
}

// clientGone asks the kernel, because a connection that waits for room in the segmenter is not reading.
func (c *conn) clientGone() (gone bool) {
	raw, err := c.socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			events, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: pollHangUp}}, 0)
			gone = events > 0 && c.drain.closing.Err() == nil // A drain's own CloseRead looks the same.
		})
	}
	return gone || err != nil
}

func (c *conn) readRequests(ctx context.Context) error {
	for overlaps := true; ; {
		// Waiting here, rather than for the last answer, notices a client that leaves during a long fetch.
		if err := c.awaitRequest(); err != nil {
			return err
		}
		if !overlaps {
			<-c.answered
		}
		c.awaitUnmuted(ctx)
		if c.login.bare {
			if err := c.exchangeBareToken(ctx); err != nil {
				return err
			}
			continue
		}
		places, err := c.takePlace(ctx)
		if err != nil {
			return err
		}
		call, err := c.readCall(ctx)
		if err != nil {
			<-places
			return err
		}
		c.answerInTurn(call, places, call.api.begin(c.permit(call.api).into(ctx), c, call))
		overlaps = call.key == kmsg.Produce
		if c.login.failed {
			return errNotLoggedIn
		}
	}
}

// awaitRequest returns once a request has begun. A connection is not idle while it waits for an answer.
func (c *conn) awaitRequest() error {
	for left := c.cfg.Limits.IdleTimeout; left > 0; {
		if err := c.allowReading(left); err != nil {
			return err
		}
		_, err := c.in.Peek(1)
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case c.login.pending:
			return fmt.Errorf("%w: no login within --slow-timeout", errSlow)
		}
		select {
		case <-c.answered:
			left = c.cfg.Limits.IdleTimeout - c.sinceLastAnswer()
		default:
			left = c.cfg.Limits.IdleTimeout
		}
	}
	return fmt.Errorf("%w: no request within --idle-timeout", errIdle)
}

func (c *conn) sinceLastAnswer() time.Duration {
	return time.Since(c.opened) - time.Duration(c.lastUsed.Load())
}

// allowReading gives the client some time, but no more in all than it has for logging in.
func (c *conn) allowReading(d time.Duration) error {
	if c.login.pending {
		return c.socket.SetReadDeadline(c.opened.Add(c.cfg.Limits.SlowTimeout))
	}
	return c.socket.SetReadDeadline(time.Now().Add(d))
}

// takePlace returns where the place is to be given back.
func (c *conn) takePlace(ctx context.Context) (chan struct{}, error) {
	select {
	case c.places <- struct{}{}:
		return c.places, nil
	default:
	}
	select {
	case c.places <- struct{}{}:
		return c.places, nil
	case c.sharedPlaces <- struct{}{}:
		return c.sharedPlaces, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// answerInTurn runs finish and sends its response once all earlier requests are answered.
func (c *conn) answerInTurn(call *call, places <-chan struct{}, finish func() kmsg.Response) {
	earlier, answered := c.answered, make(chan struct{})
	c.answered = answered
	go func() {
		defer close(answered)
		<-earlier
		resp := finish()
		call.served()
		call.request, finish = nil, nil // Their memory no longer counts, and the response may be long in leaving.
		if resp != nil {
			c.metrics.countErrors(call.key, resp)
			if err := c.send(call, resp); errors.Is(err, os.ErrDeadlineExceeded) {
				c.evict()
			} else if err != nil {
				c.hangUp()
			}
		}
		c.lastUsed.Store(int64(time.Since(c.opened)))
		c.metrics.requestSeconds.WithLabelValues(call.key.Name()).Observe(time.Since(call.arrived).Seconds())
		<-places
	}()
}
