package batch

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/klauspost/compress/gzip"
)

// MaxExpandedBytes bounds the records of one compressed batch once they are decompressed, whatever the topic allows.
// Accept refuses a batch beyond it as too large.
const MaxExpandedBytes = 128 << 20

// ordinaryExpandedBytes is ample for what clients send unless they are tuned for huge batches.
const ordinaryExpandedBytes = 8 << 20

var errNoRoom = errors.New("the records are too large to decompress")

// workspace is room to decompress in. The buffer never grows, so no size that a batch declares causes an allocation.
type workspace struct {
	buffer     []byte
	gzip       gzip.Reader
	gzipSource bytes.Reader
	encoders   encoders
}

// withRecords calls use with the batch's decompressed records, which are valid only until use returns.
func (b Batch) withRecords(room int, use func(records []byte) error) error {
	if b.Codec() == Uncompressed {
		return use(b[HeaderSize:])
	}
	return withWorkspace(room, func(w *workspace) error {
		records, err := w.decompress(b.Codec(), b[HeaderSize:], currentMagic)
		if err != nil {
			return err
		}
		return use(records)
	})
}

// withWorkspace runs work in an ordinary workspace, with at most room bytes of buffer. If work returns errNoRoom and room allows
// more, it runs work again in the one large workspace. Decompression bombs therefore wait for each other,
// and meanwhile hold nothing that an ordinary batch needs.
func withWorkspace(room int, work func(*workspace) error) error {
	within := func(w *workspace) error {
		whole := w.buffer
		defer func() { w.buffer = whole }()
		w.buffer = slices.Clip(whole[:min(room, len(whole))])
		return work(w)
	}
	err := withOrdinaryWorkspace(within)
	if errors.Is(err, errNoRoom) && room > ordinaryExpandedBytes {
		return withLargeWorkspace(within)
	}
	return err
}

var (
	// Decompression needs only a processor, so lending more workspaces than there are processors would gain nothing.
	ordinaryLent = make(chan struct{}, runtime.GOMAXPROCS(0))
	ordinaryIdle = sync.Pool{New: func() any { return &workspace{buffer: make([]byte, ordinaryExpandedBytes)} }}
)

func withOrdinaryWorkspace(work func(*workspace) error) error {
	ordinaryLent <- struct{}{}
	w := ordinaryIdle.Get().(*workspace)
	defer func() {
		ordinaryIdle.Put(w)
		<-ordinaryLent
	}()
	return work(w)
}

// large holds the only workspace of MaxExpandedBytes. The pointer is weak, so the garbage collector frees the workspace
// once it is idle. A sync.Pool would keep one for each processor.
var large struct {
	sync.Mutex
	idle weak.Pointer[workspace]
}

func withLargeWorkspace(work func(*workspace) error) error {
	large.Lock()
	defer large.Unlock()
	w := large.idle.Value()
	if w == nil {
		w = &workspace{buffer: make([]byte, MaxExpandedBytes)}
		large.idle = weak.Make(w)
	}
	return work(w)
}
