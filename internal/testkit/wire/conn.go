// Package wire speaks the Kafka protocol without a client's help: exact versions, no retries, and any bytes.
package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxResponseBytes keeps a garbled size from exhausting memory.
const maxResponseBytes = 256 << 20

// A Conn is one connection to a broker. It is not safe for concurrent use.
type Conn struct {
	ClientID string        // Sent in each request's header.
	Timeout  time.Duration // The limit for each read and write.

	socket  net.Conn
	lastID  int32
	pending []awaited // Oldest first.
}

// awaited is a response that the broker owes.
type awaited struct {
	correlationID int32
	response      kmsg.Response
}

// Dial connects to a broker and sends nothing.
func Dial(ctx context.Context, addr string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &Conn{ClientID: "wire", Timeout: 30 * time.Second, socket: socket}, nil
}

// Close closes the connection.
func (c *Conn) Close() error { return c.socket.Close() }

// Do sends req at the version set in it and returns the response. Nothing else may be in flight.
func (c *Conn) Do(req kmsg.Request) (kmsg.Response, error) {
	if err := c.Send(req); err != nil {
		return nil, err
	}
	return c.Receive()
}

// Request is Do under the name that kmsg's typed RequestWith methods call. Timeout bounds it, not the context.
func (c *Conn) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) { return c.Do(req) }

// Send writes the requests back to back, each at the version set in it, without waiting for answers.
// Call Receive once for each, except for a Produce with acks=0.
func (c *Conn) Send(reqs ...kmsg.Request) error {
	var frames []byte
	for _, req := range reqs {
		c.lastID++
		frames = append(frames, Frame(req, c.lastID, c.ClientID)...)
		if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			c.pending = append(c.pending, awaited{c.lastID, req.ResponseKind()})
		}
	}
	return c.Write(frames)
}

// Receive reads the response to the oldest unanswered request.
// It fails if the correlation id is not that request's, or if bytes are left over.
func (c *Conn) Receive() (kmsg.Response, error) {
	if len(c.pending) == 0 {
		return nil, errors.New("no request is waiting for a response")
	}
	next := c.pending[0]
	c.pending = c.pending[1:]

	frame, err := c.ReadFrame()
	if err == nil {
		err = Decode(frame, next.correlationID, next.response)
	}
	if err != nil {
		return nil, fmt.Errorf("%s v%d: %w", kmsg.NameForKey(next.response.Key()), next.response.GetVersion(), err)
	}
	return next.response, nil
}

// Write sends bytes as they are.
func (c *Conn) Write(raw []byte) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(raw)
	return err
}

// ReadFrame reads one response and returns what follows its size.
func (c *Conn) ReadFrame() ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(c.Timeout)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.socket, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxResponseBytes {
		return nil, fmt.Errorf("a response claims %d bytes", size)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.socket, frame)
	return frame, err
}

// ExpectClose returns an error unless the broker closes the connection without sending anything more.
func (c *Conn) ExpectClose() error {
	frame, err := c.ReadFrame()
	switch {
	case err == nil:
		return fmt.Errorf("got a response of %d bytes, want the connection closed", len(frame))
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return nil
	default:
		return fmt.Errorf("want the connection closed: %w", err)
	}
}
