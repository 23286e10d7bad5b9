// Package api holds what the handlers of Kafka's APIs share: the request and its connection, permits, topic lookups, quotas and
// error codes.
package api

import (
	"context"
	"iter"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Table holds every API that a gateway serves. It is both the dispatch table and the answer to ApiVersions.
type Table map[kmsg.Key]Spec

// A Spec says how one Kafka API is served.
type Spec struct {
	Min, Max int16 // The lowest and the highest version.
	Frame    FrameKind
	Needs    Needs
	Begin    BeginFunc // Nil for the two SASL APIs, which the transport serves itself.
}

// A BeginFunc starts to serve a request, and runs before the connection's next request is read.
// The function that it returns runs once all earlier requests are answered. If that returns nil, no response is sent.
type BeginFunc func(ctx context.Context, r *Request, req kmsg.Request) (finish func() kmsg.Response)

// A FrameKind says which size limit applies to an API's requests.
type FrameKind int8

// The kinds of frame.
const (
	Small   FrameKind = iota // The request has no lists.
	Lists                    // The request lists topics, partitions, groups or the like.
	Records                  // The request is a Produce.
)

// AdminTimeout is how long an admin, group or transaction request waits for Postgres.
const AdminTimeout = 9 * time.Second

// A DirectResponse encodes itself in place of kmsg, so that its bytes can go from the cache to the socket without a copy.
type DirectResponse interface {
	kmsg.Response
	// ErrorCodes yields the error code of each partition. It must be called before Buffers.
	ErrorCodes() iter.Seq[int16]
	// Buffers returns the header followed by the encoded response. It may be called only once.
	Buffers(header []byte) net.Buffers
	// Release frees the part of the cache that the buffers point into. It may be called more than once.
	Release()
}

// ResponseTo returns the empty response to a request, at the request's version and with the protocol's defaults.
func ResponseTo[R kmsg.Response](req kmsg.Request) R { return req.ResponseKind().(R) }
