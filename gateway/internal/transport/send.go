package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

const (
	// copyAfter is how long a response is sent straight from the cache before it is copied. Until then it keeps whole cached
	// segments in memory for the few bytes that it needs of each, and other readers may be waiting for that room.
	copyAfter = 250 * time.Millisecond
	// lastWrite is how long a write may take once a drain is closing the connections.
	lastWrite = time.Second
)

func (c *conn) send(call *call, resp kmsg.Response) error {
	release := func() {}
	if direct, ok := resp.(api.DirectResponse); ok {
		release = direct.Release
	}
	defer release()
	frame, err := encodeResponse(call, resp)
	if err != nil {
		c.server.Log.Error("cannot encode a response", "api", call.key.Name(), "err", err)
		return err
	}
	return c.write(frame, call.timeout, release)
}

func encodeResponse(c *call, resp kmsg.Response) (net.Buffers, error) {
	header := binary.BigEndian.AppendUint32(make([]byte, 4, 256), uint32(c.correlationID))
	// The header of ApiVersions never has tagged fields, because a client reads it before it knows whether the broker has them.
	if resp.IsFlexible() && c.key != kmsg.ApiVersions {
		header = append(header, 0)
	}
	var frame net.Buffers
	if direct, ok := resp.(api.DirectResponse); ok {
		frame = direct.Buffers(header)
	} else if frame = (net.Buffers{resp.AppendTo(header)}); frame[0] == nil {
		return nil, errors.New("a field is too long")
	}
	binary.BigEndian.PutUint32(frame[0], uint32(sizeOf(frame)-4))
	return frame, nil
}

func sizeOf(frame net.Buffers) (size int) {
	for _, b := range frame {
		size += len(b)
	}
	return size
}

// write sends a frame straight from its buffers. If the frame must be encrypted, or the client is slow to take it, write copies
// the buffers and then calls copied.
func (c *conn) write(frame net.Buffers, timeout time.Duration, copied func()) error {
	if c.encrypted != nil {
		return c.writeSlowly(c.encrypted, frame, timeout, copied)
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(copyAfter)); err != nil {
		return err
	}
	if _, err := frame.WriteTo(c.socket); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return c.writeSlowly(c.socket, frame, timeout, copied)
}

// writeSlowly copies a frame and sends the copy at the client's pace, since some consumers read only between their polls. Such a
// client is evicted if it stalls while others need the memory. While there is no memory for a copy, the frame is sent from where
// it is, and the client must keep taking it.
func (c *conn) writeSlowly(to net.Conn, frame net.Buffers, timeout time.Duration, copied func()) error {
	left := sizeOf(frame)
	hold, hasRoom, free := c.server.Memory.responses.Hold(int64(left), c.evict), false, func() {}
	defer hold.Release()
	defer func() { free() }()
	defer context.AfterFunc(c.server.Drain.Closing, func() { _ = c.socket.SetWriteDeadline(time.Now().Add(lastWrite)) })()
	hold.AwaitClient(time.Now())
	for left > 0 {
		if !hasRoom && hold.TryGrow(heldFor(left)) {
			hasRoom = true
			hold.AwaitClient(time.Now())
			frame, free = flatten(frame)
			copied()
		}
		wait := timeout
		if !hasRoom {
			wait = min(wait, time.Until(hold.StallsAt()))
		}
		if err := c.allowWriting(wait); err != nil {
			return err
		}
		n, err := to.Write(frame[0][:min(len(frame[0]), progressBytes)])
		if err != nil {
			return err
		}
		hold.Moved(n)
		left, frame[0] = left-n, frame[0][n:]
		if len(frame[0]) == 0 {
			frame[0], frame = nil, frame[1:]
		}
	}
	return nil
}

// flatten copies a frame into one buffer, so that nothing points into the cache. A frame's last buffer is never in the cache, so
// a frame of one buffer needs no copy.
func flatten(frame net.Buffers) (_ net.Buffers, free func()) {
	if len(frame) == 1 {
		return frame, func() {}
	}
	flat, free := borrowFrame(sizeOf(frame))
	_, _ = frame.Read(flat) // flat has room for the whole frame.
	return net.Buffers{flat}, free
}

// allowWriting sets the write deadline to d from now, or to lastWrite during a drain. It checks for the drain after it has set
// the deadline, so that it cannot undo a deadline that the drain sets at the same moment.
func (c *conn) allowWriting(d time.Duration) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(d)); err != nil || c.server.Drain.Closing.Err() == nil {
		return err
	}
	return c.socket.SetWriteDeadline(time.Now().Add(lastWrite))
}
