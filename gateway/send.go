package gateway

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// slowWrite is how long a response may keep whole cached segments alive for the few bytes that it needs of each.
const slowWrite = time.Second

func (c *conn) send(call *call, resp kmsg.Response) error {
	if fetch, ok := resp.(*fetchResponse); ok {
		defer fetch.release()
	}
	frame, err := encodeResponse(call, resp)
	if err != nil {
		c.log.Error("cannot encode a response", "api", call.key.Name(), "err", err)
		return err
	}
	return c.write(frame)
}

func encodeResponse(c *call, resp kmsg.Response) (net.Buffers, error) {
	header := binary.BigEndian.AppendUint32(make([]byte, 4, 256), uint32(c.correlationID))
	// A client must read the answer to ApiVersions before it knows if the broker has tagged fields.
	if resp.IsFlexible() && c.key != kmsg.ApiVersions {
		header = append(header, 0)
	}
	var frame net.Buffers
	if fetch, ok := resp.(*fetchResponse); ok {
		frame = fetch.buffers(header)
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

// write sends a frame straight from where its parts are, unless it must be encrypted or the client is slow to take it.
func (c *conn) write(frame net.Buffers) error {
	if c.encrypted != nil && len(frame) == 1 {
		return c.writePatiently(c.encrypted, frame[0])
	}
	if c.encrypted != nil {
		flat, release := borrowFrame(sizeOf(frame))
		defer release()
		_, _ = frame.Read(flat) // It takes all.
		return c.writePatiently(c.encrypted, flat)
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(slowWrite)); err != nil {
		return err
	}
	if _, err := frame.WriteTo(c.socket); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	rest := bytes.Join(frame, nil)
	clear(frame)
	return c.writePatiently(c.socket, rest)
}

// writePatiently waits for a consumer that reads only between its polls, for as long as nobody else needs the memory.
func (c *conn) writePatiently(to net.Conn, data []byte) error {
	hold := c.memory.responses.Hold(int64(len(data)), c.evict)
	if len(data) > freeFrame {
		hold.Force(int64(len(data)))
		defer hold.Release()
	}
	defer context.AfterFunc(c.drain.closing, func() { _ = c.socket.SetWriteDeadline(time.Now().Add(slowWrite)) })()
	for piece := range slices.Chunk(data, progressBytes) {
		patience := c.cfg.Limits.IdleTimeout
		if c.drain.closing.Err() != nil {
			patience = slowWrite
		}
		hold.AwaitClient()
		if err := c.socket.SetWriteDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
