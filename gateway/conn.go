package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/segmenter"
)

const (
	// idleTimeout closes a connection that takes this long to send a request or to read a response.
	idleTimeout = 10 * time.Minute
	// maxUnanswered is far above what any client pipelines. Bytes are what bounds a producer, in the segmenter.
	maxUnanswered = 8192
	// slowWrite is how long a response may keep whole cached segments alive for the few bytes that it needs of each.
	slowWrite   = time.Second
	acceptRetry = 100 * time.Millisecond
)

// A conn is one client's connection. Produces overlap; any other request is served alone, after those before it.
// Responses leave in the order of their requests.
type conn struct {
	*server
	socket   *net.TCPConn
	in       *bufio.Reader
	listener int
	session  segmenter.Session
	hangUp   func()
	clientID string // Of the request that is being served alone.

	unanswered chan struct{}
	answered   chan struct{} // Closed once every request so far is answered.

	// usedTopics is those that a look at Postgres has confirmed for this connection.
	usedTopics map[[16]byte]bool
	producing  atomic.Int32 // Produces that have begun and whose answers are not yet known.
	nudges     nudges
}

func (s *server) accept(ctx context.Context, listener int) {
	for {
		socket, err := s.listeners[listener].Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.Warn("cannot accept a connection", "err", err)
			sleep(ctx, acceptRetry)
			continue
		}
		c := &conn{
			server: s, socket: socket.(*net.TCPConn), in: bufio.NewReader(socket), listener: listener,
			unanswered: make(chan struct{}, maxUnanswered), answered: make(chan struct{}), usedTopics: map[[16]byte]bool{},
			nudges: nudges{opened: time.Now(), fetches: map[ledger.PartitionID]time.Time{}, produces: map[ledger.PartitionID]*nudge{}},
		}
		close(c.answered)
		s.conns.Go(func() { c.serve(ctx) })
	}
}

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

	err := c.readRequests(ctx)
	if errors.Is(err, errBadFrame) {
		c.metrics.badFrames.Inc()
		c.log.Debug("closing a connection", "client", c.socket.RemoteAddr(), "err", err)
	} else if c.drain.closing.Err() == nil {
		c.hangUp() // The client has gone, so what it is waiting for is called off.
	}
	<-c.answered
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
		if err := c.socket.SetReadDeadline(time.Now().Add(idleTimeout)); err != nil {
			return err
		}
		call, err := readCall(c.in)
		if err != nil {
			return err
		}
		c.unanswered <- struct{}{}
		c.answerInTurn(call, call.api.begin(ctx, c, call))
		overlaps = call.key == kmsg.Produce
	}
}

// awaitRequest returns once a request has begun. A connection is not idle while it waits for an answer.
func (c *conn) awaitRequest() error {
	for {
		if err := c.socket.SetReadDeadline(time.Now().Add(idleTimeout)); err != nil {
			return err
		}
		if _, err := c.in.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) || len(c.unanswered) == 0 {
			return err
		}
	}
}

// answerInTurn runs finish and sends its response once all earlier requests are answered.
func (c *conn) answerInTurn(call *call, finish func() kmsg.Response) {
	earlier, answered := c.answered, make(chan struct{})
	c.answered = answered
	go func() {
		defer close(answered)
		<-earlier
		if resp := finish(); resp != nil {
			if err := c.send(call, resp); err != nil {
				c.hangUp()
			}
		}
		c.metrics.requestSeconds.WithLabelValues(call.key.Name()).Observe(time.Since(call.arrived).Seconds())
		<-c.unanswered
	}()
}

func (c *conn) send(call *call, resp kmsg.Response) error {
	if fetch, ok := resp.(*fetchResponse); ok {
		defer fetch.release()
	}
	frame, err := encodeResponse(call, resp)
	if err != nil {
		c.log.Error("cannot encode a response", "api", call.key.Name(), "err", err)
		return err
	}
	for began, copied := time.Now(), false; ; copied = true {
		if err := c.socket.SetWriteDeadline(time.Now().Add(slowWrite)); err != nil {
			return err
		}
		_, err := frame.WriteTo(c.socket)
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.drain.closing.Err() != nil || time.Since(began) > idleTimeout {
			return err
		}
		if !copied {
			rest := bytes.Join(frame, nil)
			clear(frame)
			frame = net.Buffers{rest}
		}
	}
}
