// Package peer is the calls between gateways: HTTP over mutual TLS, with an authority that only the cluster knows.
//
//	POST /v1/spools/SPOOL/SEGMENT?position=           append the body
//	GET  /v1/spools/SPOOL/SEGMENT?position=&length=   read
//	POST /v1/spools/SPOOL/SEGMENT/mend                make sure of a sound copy
//	POST /v1/spools/SPOOL/probe
//	GET  /v1/fresh/SEGMENT?position=&length=&through=&spooled=
//	POST /v1/hint?shards=                             the answer is the shards that are watched
//	GET  /v1/status                                   what the console shows of the gateway, in JSON
//
// While a gateway moves bytes for a call, it sends the interim status 102, so the caller can tell slow from stuck.
// Any final status but 200 is a refusal, and its body says why.
package peer

import (
	"context"
	"errors"
	"io"

	"github.com/silt/silt/internal/segment"
)

// ErrRefused means that a peer has answered, but not with what was asked.
var ErrRefused = errors.New("the peer refused")

// maxBytes is above any segment's size, which is at most that of two full chunks and the largest request.
const maxBytes = 128 << 20

// A Spool keeps copies of segments, on this gateway or on another.
type Spool interface {
	// Append returns once the range, which body holds, is durable. It must follow the last one, or begin a segment.
	Append(ctx context.Context, r segment.Range, body io.Reader) error
	// Read returns as much of a range as the copy has, unchecked.
	Read(ctx context.Context, r segment.Range) ([]byte, error)
	// Repair returns once the spool has a sound and durable copy of a sealed segment that names it, or none is needed.
	Repair(ctx context.Context, id segment.ID) error
	// Probe succeeds if the spool has room and its disk takes a write.
	Probe(ctx context.Context) error
}

// Fresh names committed bytes of a segment that was written a moment ago.
type Fresh struct {
	segment.Range
	Through int64 // The end of the chunk in which the range ends.
	Spooled bool
}
