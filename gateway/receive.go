package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/budget"
)

const (
	// freeFrame is a connection's own buffer. A frame that fits in it never waits for memory.
	freeFrame = 4 << 10
	// A larger frame's memory grows by this factor each time that the client has filled it.
	frameGrowth = 4
	// progressBytes is how much a client must send or take for that to count as progress.
	progressBytes = 64 << 10
	// decodedWeight is about what a request of many small items grows to while it is served.
	decodedWeight = 16
)

// A frameKind says which limit holds for an API's requests.
type frameKind int8

const (
	small frameKind = iota
	lists
	records
)

func (c *conn) frameLimit(kind frameKind) (limit int, flag string) {
	switch l := c.cfg.Limits; kind {
	case records:
		return l.MaxProduceBytes, "--max-produce-bytes"
	case lists:
		return l.MaxRequestBytes, "--max-request-bytes"
	default:
		return l.MaxSmallRequestBytes, "--max-small-request-bytes"
	}
}

// readCall refuses a request on its first six bytes if it can.
func (c *conn) readCall(ctx context.Context) (*call, error) {
	size, err := c.readSize(minFrame, c.cfg.Limits.largestFrame())
	if err != nil {
		return nil, err
	}
	head, err := c.in.Peek(2)
	if err != nil {
		return nil, stalled(err)
	}
	call := &call{key: kmsg.Key(binary.BigEndian.Uint16(head)), served: func() {}}
	var known bool
	if call.api, known = apis[call.key]; !known {
		return nil, fmt.Errorf("%w: there is no API %d", errBadFrame, call.key)
	}
	if err := c.admits(call.key); err != nil {
		return nil, err
	}
	if limit, flag := c.frameLimit(call.api.frame); size > limit {
		return nil, fmt.Errorf("%w: %s of %d bytes is beyond %s", errTooLarge, call.key.Name(), size, flag)
	}

	var frame []byte
	if call.api.frame == records {
		frame, call.release, err = c.receive(ctx, c.memory.produces.Hold(int64(size), c.evict), size, borrowFrame)
	} else {
		frame, call.served, err = c.receiveOther(ctx, size)
	}
	if err != nil {
		return nil, err
	}
	call.size, call.arrived = size, time.Now()
	if err := call.decode(frame[2:]); err != nil {
		if call.served(); call.release != nil {
			call.release()
		}
		return nil, err
	}
	return call, nil
}

func (c *conn) readSize(least, most int) (int, error) {
	if err := c.allowReading(c.cfg.Limits.SlowTimeout); err != nil {
		return 0, err
	}
	head, err := c.in.Peek(4)
	if err != nil {
		return 0, stalled(err)
	}
	size := int(int32(binary.BigEndian.Uint32(head)))
	switch {
	case head[0] == 0x16 && head[1] == 3 && c.encrypted == nil:
		return 0, fmt.Errorf("%w: the client speaks TLS, and this listener does not", errTLS)
	case size > most:
		return 0, fmt.Errorf("%w: %d bytes, and no request can have more than %d", errTooLarge, size, most)
	case size < least:
		return 0, fmt.Errorf("%w: size %d", errBadFrame, size)
	}
	_, err = c.in.Discard(4)
	return size, err
}

func stalled(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: the request stalled for --slow-timeout", errSlow)
	}
	return err
}

// receiveOther is for a request that keeps its memory until it is answered. It chooses how long that takes,
// so it can be evicted as if it had stalled.
func (c *conn) receiveOther(ctx context.Context, size int) (frame []byte, release func(), err error) {
	hold := c.memory.requests.Hold(int64(size), c.evict)
	// Not from the pool: a group keeps parts of its members' requests.
	frame, release, err = c.receive(ctx, hold, size, func(n int) ([]byte, func()) { return make([]byte, n), func() {} })
	if err == nil && size > progressBytes {
		if err = hold.Resize(ctx, max(int64(size), min(int64(size)*decodedWeight, c.memory.part/2))); err != nil {
			release()
		}
	}
	hold.AwaitClient()
	return frame, release, err
}

// receive reads a frame into memory that follows what has arrived, and not what was announced.
func (c *conn) receive(
	ctx context.Context, hold *budget.Hold, size int, allocate func(int) ([]byte, func()),
) (frame []byte, release func(), err error) {
	if _, err := c.in.Peek(min(size, freeFrame)); err != nil {
		return nil, nil, stalled(err)
	}
	if size <= freeFrame {
		frame, release = allocate(size)
		_, err = io.ReadFull(c.in, frame)
		return frame, release, err
	}
	free := func() {}
	release = func() {
		free()
		hold.Release()
	}
	for len(frame) < size && err == nil {
		next := size
		for next/frameGrowth > max(len(frame)+frameGrowth, freeFrame) {
			next /= frameGrowth
		}
		if err = hold.Resize(ctx, int64(next)); err != nil {
			break
		}
		larger, freeLarger := allocate(next)
		arrived := copy(larger, frame)
		free()
		frame, free = larger, freeLarger
		err = c.fill(hold, frame[arrived:])
	}
	if hold.ClientDone(); err != nil {
		release()
		return nil, nil, stalled(err)
	}
	return frame, release, nil
}

func (c *conn) fill(hold *budget.Hold, room []byte) error {
	for arrived := 0; arrived < len(room); {
		hold.AwaitClient()
		if err := c.allowReading(c.cfg.Limits.SlowTimeout); err != nil {
			return err
		}
		n, err := io.ReadAtLeast(c.in, room[arrived:], min(len(room)-arrived, progressBytes))
		if arrived += n; err != nil {
			return err
		}
	}
	return nil
}

// framePools[n] holds buffers of 2^n bytes. Receiving into fresh memory costs about three times as much.
var framePools [32]sync.Pool

func borrowFrame(size int) (frame []byte, release func()) {
	class := bits.Len(uint(size - 1))
	buffer, ok := framePools[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	return slices.Clip((*buffer)[:size]), func() { framePools[class].Put(buffer) }
}
