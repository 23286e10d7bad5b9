package transport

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

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/text"
)

// Each unanswered request holds a token. A connection has a few tokens of its own, and then borrows from those that all share.
const (
	ownTokens    = 8
	sharedTokens = 8192
)

// A conn is one client's connection. Produces overlap, but any other request is served alone, after those before it.
// Responses leave in the order of their requests.
type conn struct {
	server    *Server
	socket    *net.TCPConn
	encrypted *tls.Conn // Nil without TLS.
	in        *bufio.Reader
	login     login
	shared    api.Conn // The part that handlers see.

	requestTokens chan struct{}
	answered      chan struct{} // Closed once every request so far is answered.
	lastUsed      atomic.Int64  // The time from the opening of the connection until its latest answer left.
}

// A fault is something that a client did, for which its connection is closed. Its text is the label of a metric.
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
	c.server.Metrics.Connections.Inc()
	defer c.server.Metrics.Connections.Dec()
	ctx, cancel := context.WithCancel(ctx)
	c.shared.HangUp = func() {
		cancel()
		_ = c.socket.Close()
	}
	defer c.shared.HangUp()
	defer context.AfterFunc(ctx, c.shared.HangUp)()
	defer context.AfterFunc(c.server.Drain.Closing, func() { _ = c.socket.CloseRead() })()

	err := c.shakeHands(ctx)
	if err == nil {
		err = c.readRequests(ctx)
	}
	if f, ok := errors.AsType[fault](err); ok {
		c.server.Metrics.Dropped.WithLabelValues(string(f)).Inc()
		c.server.logDrop.Do(func() { c.server.Log.Info("closing a connection", "client", c.socket.RemoteAddr(), "err", err) })
	} else if c.server.Drain.Closing.Err() == nil {
		c.shared.HangUp() // The client has gone, so cancel its unanswered requests.
	}
	<-c.answered
	if c.shared.Records != nil {
		c.shared.Records.Close()
	}
}

// evict closes a connection whose client has stalled.
func (c *conn) evict() {
	if c.socket.Close() == nil {
		c.server.Metrics.Dropped.WithLabelValues(string(errSlow)).Inc()
	}
	c.shared.HangUp()
}

// clientGone reports whether the client has closed the connection. It asks the kernel, because a connection that waits for room
// in the segmenter is not reading, and so would not see the end of the stream.
func (c *conn) clientGone() (gone bool) {
	raw, err := c.socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			events, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: pollHangUp}}, 0)
			gone = events > 0 && c.server.Drain.Closing.Err() == nil // The drain's CloseRead raises the same event.
		})
	}
	return gone || err != nil
}

func (c *conn) readRequests(ctx context.Context) error {
	for overlaps := true; ; {
		// Wait for the next request before waiting for the last answer. That way a client that leaves during a long fetch is
		// noticed.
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
		tokens, err := c.takeToken(ctx)
		if err != nil {
			return err
		}
		call, err := c.readCall(ctx)
		if err != nil {
			<-tokens
			return err
		}
		r := c.newRequest(call, call.clientID)
		c.answerInTurn(call, r, tokens, c.begin(ctx, call, r))
		overlaps = call.key == kmsg.Produce
		if c.login.failed {
			return errNotLoggedIn
		}
	}
}

// begin starts to serve a request, and returns the function that finishes it.
// The two SASL requests are served here and now, because they decide how the next request is treated.
func (c *conn) begin(ctx context.Context, call *call, r *api.Request) (finish func() kmsg.Response) {
	switch req := call.request.(type) {
	case *kmsg.SASLHandshakeRequest:
		return c.beginHandshake(ctx, req)
	case *kmsg.SASLAuthenticateRequest:
		resp := c.saslAuthenticate(ctx, req)
		return func() kmsg.Response { return resp }
	default:
		return call.spec.Begin(ctx, r, req)
	}
}

func (c *conn) newRequest(call *call, clientID string) *api.Request {
	return &api.Request{
		Conn: &c.shared, Permit: c.server.Authorizer.Permit(c.login.caller, call.spec.Needs),
		ClientID: clientID, Arrived: call.arrived, Size: call.size, Release: call.release,
	}
}

// awaitRequest waits for the first byte of the next request, and fails if the connection is idle for too long. Time that the
// client spends waiting for an answer does not count as idle.
func (c *conn) awaitRequest() error {
	for left := c.server.Limits.IdleTimeout; left > 0; {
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
			left = c.server.Limits.IdleTimeout - c.sinceLastAnswer()
		default:
			left = c.server.Limits.IdleTimeout
		}
	}
	return fmt.Errorf("%w: no request within --idle-timeout", errIdle)
}

func (c *conn) sinceLastAnswer() time.Duration {
	return time.Since(c.shared.Opened) - time.Duration(c.lastUsed.Load())
}

// allowReading sets the read deadline to d from now. Until the client has logged in, the deadline is instead the end of the time
// that it has for logging in.
func (c *conn) allowReading(d time.Duration) error {
	if c.login.pending {
		return c.socket.SetReadDeadline(c.shared.Opened.Add(c.server.Limits.SlowTimeout))
	}
	return c.socket.SetReadDeadline(time.Now().Add(d))
}

// takeToken waits for a token, and prefers the connection's own. It returns the channel to receive from to give the token back.
func (c *conn) takeToken(ctx context.Context) (chan struct{}, error) {
	select {
	case c.requestTokens <- struct{}{}:
		return c.requestTokens, nil
	default:
	}
	select {
	case c.requestTokens <- struct{}{}:
		return c.requestTokens, nil
	case c.server.sharedTokens <- struct{}{}:
		return c.server.sharedTokens, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// answerInTurn runs finish and sends its response once all earlier requests are answered.
func (c *conn) answerInTurn(call *call, r *api.Request, tokens <-chan struct{}, finish func() kmsg.Response) {
	earlier, answered := c.answered, make(chan struct{})
	c.answered = answered
	go func() {
		defer close(answered)
		<-earlier
		resp := finish()
		if resp != nil {
			replaceStrings(resp, text.Decode)
		}
		c.server.count(call.key, r, resp)
		call.served()
		call.request, r.Parts, finish = nil, nil, nil // served has given back their memory, so drop them before a slow send.
		if resp != nil {
			if err := c.send(call, resp); errors.Is(err, os.ErrDeadlineExceeded) {
				c.evict()
			} else if err != nil {
				c.shared.HangUp()
			}
		}
		c.lastUsed.Store(int64(time.Since(c.shared.Opened)))
		c.server.Metrics.RequestSeconds.WithLabelValues(call.key.Name()).Observe(time.Since(call.arrived).Seconds())
		<-tokens
	}()
}
