package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/silt/silt/internal/bucket"
)

// A reader asks for objects ahead of their turn, up to this many and up to this many stored bytes, but always at least one.
const (
	prefetchObjects = 32
	prefetchBytes   = 32 << 20
)

// A Damage names an object that is damaged or missing. As an error it is ErrCorrupt or bucket.ErrNotFound.
type Damage struct {
	Key string
	Err error
}

func (d Damage) Unwrap() error { return d.Err }

func (d Damage) Error() string {
	if errors.Is(d.Err, bucket.ErrNotFound) {
		return d.Key + " is missing"
	}
	return fmt.Sprintf("%s is %v", d.Key, d.Err)
}

// blame turns an error about an object into a Damage, unless it only says that the object could not be read this time, or
// by this release. To fall back from such an object would lose what it holds for no reason.
func blame(name Name, err error) error {
	switch {
	case errors.Is(err, bucket.ErrTruncated):
		return Damage{name.Key(), corrupt("it is cut short")}
	case errors.Is(err, ErrCorrupt), errors.Is(err, bucket.ErrNotFound):
		return Damage{name.Key(), err}
	case errors.Is(err, ErrNewer):
		return fmt.Errorf("%s was %w", name.Key(), err)
	}
	return err
}

// ReadHeader reads only an increment's header, with one small request. If the increment is missing or its header is damaged,
// the error is a Damage.
func ReadHeader(ctx context.Context, b bucket.Bucket, n Number) (Header, error) {
	data, err := b.GetRange(ctx, n.Key(), 0, int64(incrementEnvelope.headerBytes()))
	return fetched{Entry{Name: Name{Number: n}}, data, err}.header()
}

// fetched is the answer to one request.
type fetched struct {
	Entry
	data []byte
	err  error
}

func (f fetched) header() (Header, error) {
	if f.err != nil {
		return Header{}, blame(f.Name, f.err)
	}
	fields, err := incrementEnvelope.fields(f.data)
	if err != nil {
		return Header{}, blame(f.Name, err)
	}
	h, err := decodeHeader(fields)
	if err == nil && h.Number != f.Number {
		err = corrupt("it holds increment %d", h.Number)
	}
	return h, blame(f.Name, err)
}

func (f fetched) increment() (Increment, error) {
	if f.err != nil {
		return Increment{}, blame(f.Name, f.err)
	}
	i, err := DecodeIncrement(f.data)
	if err == nil && i.Number != f.Number {
		err = corrupt("it holds increment %d", i.Number)
	}
	return i, blame(f.Name, err)
}

// verifiedHeader is like header, for an increment that was fetched whole. It checks the sections too.
func (f fetched) verifiedHeader() (Header, error) {
	i, err := f.increment()
	return i.Header, err
}

func (f fetched) part(cluster [16]byte) (Part, error) {
	if f.err != nil {
		return Part{}, blame(f.Name, f.err)
	}
	p, err := DecodePart(f.data)
	switch {
	case err != nil:
	case p.name() != f.Name:
		err = corrupt("it holds %s", p.Key())
	case p.Cluster != cluster:
		err = corrupt("it belongs to another cluster")
	}
	return p, blame(f.Name, err)
}

// fetch yields the first Size bytes of each object, in order. No request outlives the loop over it.
func fetch(ctx context.Context, b bucket.Bucket, entries []Entry) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var requests sync.WaitGroup
		defer requests.Wait()
		defer cancel()

		var ahead []chan fetched
		var aheadBytes int64
		hasRoom := func(e Entry) bool {
			return len(ahead) == 0 || len(ahead) < prefetchObjects && aheadBytes+e.Size <= prefetchBytes
		}
		for rest := entries; len(rest)+len(ahead) > 0; {
			for ; len(rest) > 0 && hasRoom(rest[0]); rest = rest[1:] {
				entry, answer := rest[0], make(chan fetched, 1)
				ahead, aheadBytes = append(ahead, answer), aheadBytes+entry.Size
				requests.Go(func() { answer <- fetchOne(ctx, b, entry) })
			}
			next := <-ahead[0]
			ahead, aheadBytes = ahead[1:], aheadBytes-next.Size
			if !yield(next) {
				return
			}
		}
	}
}

func fetchOne(ctx context.Context, b bucket.Bucket, e Entry) fetched {
	if e.Size > MaxObjectBytes {
		return fetched{Entry: e, err: corrupt("it has %d bytes, and the limit is %d", e.Size, MaxObjectBytes)}
	}
	data, err := b.GetRange(ctx, e.Key(), 0, e.Size)
	return fetched{e, data, err}
}

// headersOf shortens entries so that fetch reads only their headers.
func headersOf(increments []Entry) []Entry {
	headers := make([]Entry, len(increments))
	for i, e := range increments {
		headers[i] = Entry{e.Name, int64(incrementEnvelope.headerBytes())}
	}
	return headers
}
