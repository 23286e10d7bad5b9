package transport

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

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/budget"
)

const (
	// freeFrame is the size of a connection's own buffer. A frame that fits in it never waits for memory.
	freeFrame = 4 << 10
	// A larger frame's memory grows by this factor each time that the client has filled it.
	frameGrowth = 4
	// progressBytes is how much a client must send or take for that to count as progress.
	progressBytes = 64 << 10
	// decodedWeight is about how many times larger a request of many small items becomes when it is decoded.
	decodedWeight = 16
	// itemBytes is about what each item of a request's lists costs while it is served.
	itemBytes = 256
	// freeItems is how many topics and partitions a Produce may have before they count against the memory for produces.
	freeItems = 64
)

func (c *conn) frameLimit(kind api.FrameKind) (limit int, flag string) {
	switch l := c.server.Limits; kind {
	case api.Records:
		return l.MaxProduceBytes, "--max-produce-bytes"
	case api.Lists:
		return l.MaxRequestBytes, "--max-request-bytes"
	default:
		return l.MaxSmallRequestBytes, "--max-small-request-bytes"
	}
}

// readCall reads and decodes the next request. It makes every check that it can on the first six bytes, which hold the size and
// the API's key, before it takes any memory for the rest.
func (c *conn) readCall(ctx context.Context) (*call, error) {
	size, err := c.readSize(minFrame, c.server.Limits.largestFrame())
	if err != nil {
		return nil, err
	}
	head, err := c.in.Peek(2)
	if err != nil {
		return nil, stalled(err)
	}
	call := &call{key: kmsg.Key(binary.BigEndian.Uint16(head)), release: func() {}, served: func() {}, size: size}
	var known bool
	call.spec, known = c.server.APIs[call.key]
	if !known {
		return nil, fmt.Errorf("%w: there is no API %d", errBadFrame, call.key)
	}
	if err := c.admits(call.key); err != nil {
		return nil, err
	}
	if limit, flag := c.frameLimit(call.spec.Frame); size > limit {
		return nil, fmt.Errorf("%w: %s of %d bytes is beyond %s", errTooLarge, call.key.Name(), size, flag)
	}

	call.timeout = c.server.Limits.IdleTimeout
	if c.login.pending || call.key == kmsg.Produce {
		call.timeout = c.server.Limits.SlowTimeout // Only a consumer has a reason to put off reading.
	}
	if head, err = c.in.Peek(min(size, freeFrame)); err != nil {
		return nil, stalled(err)
	}
	c.inheritThrottle(ctx, call, head)

	if call.spec.Frame == api.Records {
		err = c.receiveProduce(ctx, call)
	} else {
		err = c.receiveRequest(ctx, call)
	}
	if err == nil {
		err = c.decodeStrings(ctx, call)
	}
	if err != nil {
		call.release()
		call.served()
		return nil, err
	}
	return call, nil
}

// receiveProduce reads and decodes a Produce. The frame's memory is held until the segmenter has copied the batches. The memory
// for its list of partitions is held until it is answered.
func (c *conn) receiveProduce(ctx context.Context, call *call) error {
	hold := c.server.Memory.forProduce(call.size).Hold(int64(call.size), c.evict)
	frame, free, err := c.receive(ctx, hold, call.size, borrowFrame)
	if err != nil {
		return err
	}
	held := heldFor(call.size)
	call.arrived, call.release = time.Now(), func() {
		free()
		hold.Return(held)
	}
	if err := call.decode(frame[2:]); err != nil || call.items <= freeItems {
		return err
	}
	weight := min(int64(call.items)*itemBytes, c.server.Memory.part/2)
	call.served = func() { hold.Return(weight) }
	if err := hold.Grow(ctx, held+weight); err != nil {
		return err
	}
	// By this time the produce has its outcome. If it still holds memory, that is because its client has left earlier answers
	// unread, so from then on it can be evicted.
	hold.AwaitClient(time.Now().Add(max(api.MaxHold, api.ProduceHold(call.request.(*kmsg.ProduceRequest)))))
	return nil
}

// receiveRequest reads and decodes any request but a Produce. The request holds its memory until it is answered. The client
// chooses how long that takes, as with a fetch's wait, so the request can be evicted as if it had stalled.
func (c *conn) receiveRequest(ctx context.Context, call *call) error {
	frame, hold, err := c.receiveOther(ctx, call.size)
	if err != nil {
		return err
	}
	held := heldFor(call.size)
	worst := max(held, min(held*decodedWeight, c.server.Memory.part/2))
	call.arrived, call.served = time.Now(), hold.Release
	if err := hold.Grow(ctx, worst); err != nil {
		return err
	}
	if err := call.decode(frame[2:]); err != nil {
		return err
	}
	hold.Return(max(worst-held-int64(call.items)*itemBytes, 0))
	hold.AwaitClient(time.Now())
	return nil
}

// heldFor returns how much of the shared memory a frame of this size takes.
func heldFor(size int) int64 {
	if size <= freeFrame {
		return 0
	}
	return int64(size)
}

func (c *conn) readSize(least, most int) (int, error) {
	if err := c.allowReading(c.server.Limits.SlowTimeout); err != nil {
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

// receiveOther reads a frame that is not a Produce. It does not use the pool of frames, because a group keeps parts of its
// members' requests.
func (c *conn) receiveOther(ctx context.Context, size int) ([]byte, *budget.Hold, error) {
	hold := c.server.Memory.requests.Hold(int64(size), c.evict)
	frame, _, err := c.receive(ctx, hold, size, func(n int) ([]byte, func()) { return make([]byte, n), func() {} })
	return frame, hold, err
}

// receive reads a frame. The memory grows with the bytes that have arrived, so announcing a large size costs the gateway little.
// If receive fails, it has released the hold.
func (c *conn) receive(
	ctx context.Context, hold *budget.Hold, size int, allocate func(int) ([]byte, func()),
) (frame []byte, free func(), err error) {
	if _, err := c.in.Peek(min(size, freeFrame)); err != nil {
		return nil, nil, stalled(err)
	}
	if size <= freeFrame {
		frame, free = allocate(size)
		_, _ = c.in.Read(frame) // It is all in the buffer.
		return frame, free, nil
	}
	free = func() {}
	for len(frame) < size && err == nil {
		next := size
		for next/frameGrowth > max(len(frame)+frameGrowth, freeFrame) {
			next /= frameGrowth
		}
		if err = hold.Grow(ctx, int64(next)); err != nil {
			break
		}
		larger, freeLarger := allocate(next)
		arrived := copy(larger, frame)
		free()
		frame, free = larger, freeLarger
		err = c.fill(hold, frame[arrived:])
	}
	hold.ClientDone()
	if err != nil {
		free()
		hold.Release()
		return nil, nil, stalled(err)
	}
	return frame, free, nil
}

func (c *conn) fill(hold *budget.Hold, room []byte) error {
	hold.AwaitClient(time.Now())
	for arrived := 0; arrived < len(room); {
		if err := c.allowReading(c.server.Limits.SlowTimeout); err != nil {
			return err
		}
		n, err := io.ReadAtLeast(c.in, room[arrived:], min(len(room)-arrived, progressBytes))
		arrived += n
		if err != nil {
			return err
		}
		hold.Moved(n)
	}
	return nil
}

// framePools[n] holds buffers of 2^n bytes. Receiving into fresh memory costs about three times as much.
var framePools [maxPooledClass + 1]sync.Pool

// Frames of more than 16 MiB are not pooled. They would be rounded up by tens of MiB, and one or two of each size would lie idle.
// No budget counts either.
const maxPooledClass = 24

func borrowFrame(size int) (frame []byte, release func()) {
	class := bits.Len(uint(size - 1))
	if class > maxPooledClass {
		return make([]byte, size), func() {}
	}
	buffer, ok := framePools[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	return slices.Clip((*buffer)[:size]), func() { framePools[class].Put(buffer) }
}
