package conformance

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// payloadOf returns a request's frame without its size.
func payloadOf(req kmsg.Request, version int16) []byte {
	req.SetVersion(version)
	return wire.Frame(req, 1, "raw")[4:]
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	size := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	metadata := payloadOf(metadataRequest("a-topic"), 1)
	header := metadata[:len(metadata)-len("a-topic")-6]
	bystander := connect(t)
	bystander.wantServed()

	for name, raw := range map[string][]byte{
		"negative size":      size(math.MaxUint32),
		"huge size":          size(math.MaxInt32),
		"just over 100 MiB":  size(100<<20 + 1),
		"no bytes":           size(0),
		"half a header":      wire.Sized(metadata[:5]),
		"no body":            wire.Sized(header),
		"truncated body":     wire.Sized(metadata[:len(metadata)-3]),
		"huge array":         wire.Sized(slices.Concat(header, size(math.MaxInt32))),
		"unknown key":        wire.Sized(slices.Concat([]byte{0x7f, 0x00}, metadata[2:])),
		"negative key":       wire.Sized(slices.Concat([]byte{0xff, 0xff}, metadata[2:])),
		"version too new":    wire.Sized(payloadOf(metadataRequest(), apis[kmsg.Metadata].max+1)),
		"version too old":    wire.Sized(payloadOf(fetchRequest(), apis[kmsg.Fetch].siltMin-1)),
		"negative version":   wire.Sized(payloadOf(metadataRequest(), -1)),
		"a controller's API": wire.Sized(payloadOf(kmsg.NewPtrBrokerHeartbeatRequest(), 0)),
		"HTTP":               []byte("GET / HTTP/1.1\r\n\r\n"),
		"truncated produce":  wire.Sized(payloadOf(produceRequest(unknownTopic().partition(0), batchOf("a").Bytes()), 7)[:80]),
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			must(t, c.conn.Write(raw))
			c.wantClosed()
		})
		bystander.wantServed()
	}
}

func TestUnusualFramesAreServed(t *testing.T) {
	req := metadataRequest()
	plain := payloadOf(req, 12)
	const clientIDStart, clientIDEnd = 8, 8 + 2 + len("raw")

	for name, payload := range map[string][]byte{
		"null client id":     slices.Concat(plain[:clientIDStart], []byte{0xff, 0xff}, plain[clientIDEnd:]),
		"unknown header tag": slices.Concat(plain[:clientIDEnd], []byte{1, 99, 2, 'h', 'i'}, plain[clientIDEnd+1:]),
		"unknown body tag":   slices.Concat(plain[:len(plain)-1], []byte{1, 99, 2, 'h', 'i'}),
		"bytes left over":    slices.Concat(plain, []byte("extra")),
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			must(t, c.conn.Write(wire.Sized(payload)))
			frame, err := c.conn.ReadFrame()
			must(t, err)
			must(t, wire.Decode(frame, 1, req.ResponseKind()))
			c.wantServed()
		})
	}
}

func TestHalfSentFrameHoldsUpNobodyElse(t *testing.T) {
	slow := connect(t)
	frame := wire.Sized(payloadOf(apiVersionsRequest(), 0))
	for i := range frame {
		must(t, slow.conn.Write(frame[i:i+1]))
		connect(t).wantServed()
	}
	_, err := slow.conn.ReadFrame()
	must(t, err)
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	slowFetch := fetchRequest(c.newPartition().from(0))
	slowFetch.MinBytes, slowFetch.MaxWaitMillis = 1, 100

	c.send(slowFetch, produceRequest(p, batchOf("a").Bytes()), metadataRequest(p.name), apiVersionsRequest())
	receive[*kmsg.FetchResponse](c)
	receive[*kmsg.ProduceResponse](c)
	receive[*kmsg.MetadataResponse](c)
	receive[*kmsg.ApiVersionsResponse](c)
}
