// Package peer carries the calls between gateways. They are HTTP over mutual TLS, with a certificate authority whose key
// only the cluster knows.
//
//	POST /v1/spools/SPOOL/SEGMENT?position=           append the body
//	GET  /v1/spools/SPOOL/SEGMENT?position=&length=   read
//	POST /v1/spools/SPOOL/SEGMENT/mend                repair the copy, or fetch one
//	POST /v1/spools/SPOOL/probe
//	GET  /v1/spools/SPOOL                             the size of each copy, in JSON
//	GET  /v1/fresh/SEGMENT?position=&length=&through=&spooled=
//	POST /v1/hint?shards=                             the answer is the shards that are watched
//	POST /v1/shares/CALL                              a call to the owner of a share group's records
//	GET  /v1/lags?group=KEY&group=KEY                 the recent lag of groups that the gateway coordinates, in JSON
//	GET  /v1/status                                   what the console shows of the gateway, in JSON
//	POST /v1/traffic                                  a query and its report of traffic, both in JSON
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

// maxBytes limits a call's body and its answer. A segment is smaller: it holds at most two full chunks and the largest request.
const maxBytes = 128 << 20

// A Spool keeps copies of segments, on this gateway or on another.
type Spool interface {
	// Append writes body at the range, and returns once it is durable. The range must begin where the last append to the
	// segment ended, or at 0 for a new copy.
	Append(ctx context.Context, r segment.Range, body io.Reader) error
	// Read returns as much of a range as the copy has. It does not verify checksums.
	Read(ctx context.Context, r segment.Range) ([]byte, error)
	// Repair is called for a sealed segment that names the spool as a holder. It returns once the spool has a sound and
	// durable copy, or the segment no longer needs copies.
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
