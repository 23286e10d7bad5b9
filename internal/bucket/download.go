package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

// errReplaced ends a request whose work a later one has taken over.
var errReplaced = errors.New("a later request has taken over")

// A download is a range of an object that may arrive over several requests. Each request asks only for what is
// still missing, and takes over from the earlier ones when its answer begins. So neither a retry nor a hedge
// loads the range twice.
type download struct {
	position, length int64

	requests atomic.Int64 // Counts the requests that have begun, and so gives each its number.
	received atomic.Int64 // How much of data is filled.

	mu      sync.Mutex
	newest  int64 // The last request that took over.
	replace context.CancelCauseFunc

	filling sync.Mutex // Held by the request that writes to data.
	data    []byte
}

// rangeGetter sends a GET with a Range header, and returns the answer's body and its Content-Range.
type rangeGetter func(ctx context.Context, byteRange string) (body io.ReadCloser, contentRange string, err error)

// resume sends one request, and returns all that the object has of the range.
func (d *download) resume(ctx context.Context, get rangeGetter) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The request asks again for the last byte received. Another request may just have completed the download, and HTTP has
	// no way to ask for an empty range.
	number, from := d.requests.Add(1), max(0, d.received.Load()-1)
	asked := fmt.Sprintf("bytes=%d-%d", d.position+from, d.position+d.length-1)
	body, contentRange, err := get(ctx, asked)
	if errors.Is(err, errPastEnd) {
		return []byte{}, nil
	}
	if err != nil {
		return nil, err
	}
	defer body.Close()

	// Content-Range tells an object that ends early from a connection that does, and exposes a proxy that ignored the range.
	var first, last, size int64
	_, err = fmt.Sscanf(contentRange, "bytes %d-%d/%d", &first, &last, &size)
	if err != nil || first != d.position+from || last < first || last+1 != min(d.position+d.length, size) {
		return nil, fmt.Errorf("asked for %s, the store sent the range %q", asked, contentRange)
	}
	if !d.takeOver(number, cancel) {
		return nil, errReplaced
	}
	data, err := d.fill(body, from, last+1-d.position)
	if err != nil && errors.Is(context.Cause(ctx), errReplaced) {
		return nil, errReplaced
	}
	return data, err
}

// takeOver cancels the request that is filling the download. If that one began later than this one, it reports false instead.
func (d *download) takeOver(number int64, cancel context.CancelCauseFunc) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if number < d.newest {
		return false
	}
	if d.replace != nil {
		d.replace(errReplaced)
	}
	d.newest, d.replace = number, cancel
	return true
}

// fill reads a body that holds the bytes [from, to) of the download. It never writes over what was received,
// which another request may have returned already.
func (d *download) fill(body io.Reader, from, to int64) ([]byte, error) {
	d.filling.Lock()
	defer d.filling.Unlock()
	if d.data == nil {
		d.data = make([]byte, to)
	}
	if int64(len(d.data)) != to {
		return nil, fmt.Errorf("%w: the object changed its size while it was read", errRejected)
	}
	_, err := io.CopyN(io.Discard, body, d.received.Load()-from)
	for err == nil && d.received.Load() < to {
		var n int
		n, err = body.Read(d.data[d.received.Load():])
		d.received.Add(int64(n))
	}
	if d.received.Load() < to {
		return nil, fmt.Errorf("read the response: %w", err)
	}
	return d.data, nil
}
