package gateway

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	maxProduceFrame = 100 << 20
	// Decoding can take 32 times a frame's size, so only Produce gets Kafka's limit.
	maxOtherFrame = 8 << 20
	// maxProduceParts is the most topics and partitions in a Produce, each of which costs far more than its bytes.
	maxProduceParts = 1 << 18
	// minFrame holds a key, a version, a correlation id and a null client id.
	minFrame = 10
)

var errBadFrame = errors.New("bad frame")

// A call is one request and what its response needs of it.
type call struct {
	key           kmsg.Key
	api           api
	correlationID int32
	clientID      string
	request       kmsg.Request
	arrived       time.Time
	// release gives the frame back for reuse. The request's byte slices point into it.
	release func()
}

func readCall(in *bufio.Reader) (*call, error) {
	head, err := in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(head)))
	if size < minFrame || size > maxProduceFrame {
		return nil, fmt.Errorf("%w: size %d", errBadFrame, size)
	}
	if head, err = in.Peek(6); err != nil {
		return nil, err
	}
	c := &call{key: kmsg.Key(binary.BigEndian.Uint16(head[4:])), release: func() {}}
	var known bool
	if c.api, known = apis[c.key]; !known || c.key != kmsg.Produce && size > maxOtherFrame {
		return nil, fmt.Errorf("%w: %d bytes for API key %d", errBadFrame, size, c.key)
	}

	var frame []byte
	if c.key == kmsg.Produce {
		frame, c.release = borrowFrame(4 + size)
	} else {
		frame = make([]byte, 4+size)
	}
	if _, err := io.ReadFull(in, frame); err != nil {
		return nil, err
	}
	c.arrived = time.Now()
	return c, c.decode(frame[6:])
}

func (c *call) decode(frame []byte) error {
	r := kbin.Reader{Src: frame}
	version := r.Int16()
	c.correlationID = r.Int32()
	c.request = c.key.Request()
	c.request.SetVersion(version)
	if version < c.api.min || version > c.api.max {
		if c.key == kmsg.ApiVersions {
			return nil // A newer client has to be told which versions there are.
		}
		return fmt.Errorf("%w: %s v%d is not served", errBadFrame, c.key.Name(), version)
	}
	c.clientID = *cmp.Or(r.NullableString(), new(string))
	if c.request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if produce, ok := c.request.(*kmsg.ProduceRequest); ok && !fewPartitions(r, produce) {
		return fmt.Errorf("%w: more than %d topics and partitions", errBadFrame, maxProduceParts)
	}
	if !r.Ok() || c.request.ReadFrom(r.Src) != nil {
		return fmt.Errorf("%w: %s v%d is malformed", errBadFrame, c.key.Name(), version)
	}
	return nil
}

// fewPartitions counts a Produce body's topics and partitions before any memory is spent on them.
func fewPartitions(r kbin.Reader, req *kmsg.ProduceRequest) bool {
	if len(r.Src) <= maxProduceParts {
		return true
	}
	text, count, records, tags := r.UnsafeNullableString, r.ArrayLen, r.NullableBytes, func() {}
	if req.IsFlexible() {
		text, count, records = r.UnsafeCompactNullableString, r.CompactArrayLen, r.CompactNullableBytes
		tags = func() { kmsg.SkipTags(&r) }
	}
	if req.Version >= 3 {
		text() // The transactional id.
	}
	r.Span(2 + 4) // Acks and the timeout.
	topics := int(count())
	parts := topics
	for ; topics > 0 && parts <= maxProduceParts; topics-- {
		if req.Version >= 13 {
			r.Uuid()
		} else {
			text()
		}
		partitions := max(int(count()), 0)
		for parts += partitions; partitions > 0 && parts <= maxProduceParts; partitions-- {
			r.Int32()
			records()
			tags()
		}
		tags()
	}
	return parts <= maxProduceParts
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
	size := -4
	for _, b := range frame {
		size += len(b)
	}
	binary.BigEndian.PutUint32(frame[0], uint32(size))
	return frame, nil
}

// framePools[n] holds buffers of 2^n bytes. Receiving into fresh memory costs about three times as much.
var framePools [28]sync.Pool

func borrowFrame(size int) (frame []byte, release func()) {
	class := bits.Len(uint(size - 1))
	buffer, ok := framePools[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	return (*buffer)[:size:size], func() { framePools[class].Put(buffer) }
}
