package conformance

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// A client is one raw connection. It sends each API at its highest version unless it is pinned to another.
// Its helpers for an API are in that API's file.
type client struct {
	t      *testing.T
	conn   *wire.Conn
	pinned map[kmsg.Key]int16
}

// connect returns a client that may do anything.
func connect(t *testing.T) *client {
	t.Helper()
	if s := siteOf(t); s.loginAddr != "" {
		return dial(t, s.loginAddr).logIn(superuser)
	}
	return dial(t, broker.addr)
}

func dial(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := wire.Dial(t.Context(), addr)
	must(t, err)
	conn.Timeout = patience
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t: t, conn: conn, pinned: map[kmsg.Key]int16{}}
}

func (c *client) pin(key kmsg.Key, version int16) *client {
	c.pinned[key] = version
	return c
}

func (c *client) version(key kmsg.Key) int16 {
	if version, ok := c.pinned[key]; ok {
		return version
	}
	return apis[key].max
}

// send writes requests back to back and waits for nothing.
func (c *client) send(reqs ...kmsg.Request) {
	c.t.Helper()
	for _, req := range reqs {
		req.SetVersion(c.version(kmsg.Key(req.Key())))
	}
	must(c.t, c.conn.Send(reqs...))
}

// receive reads the answer to the oldest unanswered request.
func receive[Response kmsg.Response](c *client) Response {
	c.t.Helper()
	resp, err := c.conn.Receive()
	must(c.t, err)
	answeredMu.Lock()
	answered[apiVersion{kmsg.Key(resp.Key()), resp.GetVersion()}] = true
	answeredMu.Unlock()
	typed, ok := resp.(Response)
	if !ok {
		c.t.Fatalf("the next answer is a %T, not a %T", resp, typed)
	}
	return typed
}

// requestFor lets the compiler infer a request's type of response.
type requestFor[Response kmsg.Response] interface {
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (Response, error)
}

// ask sends a request and returns its answer.
func ask[Response kmsg.Response](c *client, req requestFor[Response]) Response {
	c.t.Helper()
	c.send(req)
	return receive[Response](c)
}

// askDespiteKafkaBug sends a request that Kafka never answers, and returns Silt's answer.
func askDespiteKafkaBug[Response kmsg.Response](c *client, req requestFor[Response]) (resp Response, ok bool) {
	c.t.Helper()
	c.conn.Timeout = pick(strictInput, 300*time.Millisecond, patience)
	c.send(req)
	untyped, _ := c.conn.Receive() // An error leaves it nil.
	resp, ok = untyped.(Response)
	want(c.t, "answered", ok, pick(strictInput, false, true))
	return resp, ok
}

func (c *client) wantClosed() {
	c.t.Helper()
	must(c.t, c.conn.ExpectClose())
}

// settle waits until the broker has applied every admin change that it has acknowledged, so that a
// case can also tell what did not change. Kafka applies them a little later, in order. On Silt it does
// not wait, because Silt must apply a change before it answers.
func (c *client) settle() {
	c.t.Helper()
	if !broker.isKafka {
		return
	}
	marker := &siteOf(c.t).marker
	marker.Lock()
	defer marker.Unlock()
	if marker.topic == "" {
		marker.topic = c.newTopic(1).name
	}
	// Kafka shows a change before it acts on it. Once a second change shows, it has finished acting on the first.
	for range 2 {
		marker.value++
		value := fmt.Sprint(marker.value)
		resp := ask(c, incrementalAlterRequest(marker.topic, set("segment.jitter.ms", value)))
		wantCode(c.t, only(c.t, resp.Resources).ErrorCode, noError)
		eventually(c.t, "Kafka to apply a change", func() bool { return c.overrides(marker.topic)["segment.jitter.ms"] == value })
	}
}

// A settleMarker is the topic config that settle changes and watches.
type settleMarker struct {
	sync.Mutex
	topic string
	value int
}
