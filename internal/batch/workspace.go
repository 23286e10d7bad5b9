package batch

import (
	"bytes"
	"errors"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// MaxExpandedBytes bounds the records of one compressed batch once they are decompressed, whatever the topic allows.
// Accept refuses a batch beyond it as too large.
const MaxExpandedBytes = 128 << 20

// ordinaryExpandedBytes is ample for what clients send unless they are tuned for huge batches.
const ordinaryExpandedBytes = 8 << 20

var errNoRoom = errors.New("the records are too large to decompress")

// These two pools hold all the memory that decompression uses. The work needs only a processor,
// so more workspaces than processors would gain nothing.
var (
	ordinaryWorkspaces = newWorkspacePool(runtime.GOMAXPROCS(0), ordinaryExpandedBytes)
	largeWorkspaces    = newWorkspacePool(1, MaxExpandedBytes)
)

// workspace is room to decompress in. The buffer never grows, so no size that a batch declares causes an allocation.
type workspace struct {
	buffer     []byte
	gzip       gzip.Reader
	gzipSource bytes.Reader
}

// withRecords lends the batch's decompressed records to use.
func (b Batch) withRecords(use func(records []byte) error) error {
	if b.Codec() == Uncompressed {
		return use(b[HeaderSize:])
	}
	return withWorkspace(func(w *workspace) error {
		records, err := w.decompress(b.Codec(), b[HeaderSize:], currentMagic)
		if err != nil {
			return err
		}
		return use(records)
	})
}

// withWorkspace runs work, and once more with the most room there is if it returns errNoRoom.
// Decompression bombs thus queue behind each other, holding nothing that an ordinary batch needs.
func withWorkspace(work func(*workspace) error) error {
	err := ordinaryWorkspaces.lend(work)
	if errors.Is(err, errNoRoom) {
		return largeWorkspaces.lend(work)
	}
	return err
}

// workspacePool lends a bounded number of workspaces at once. Further callers wait.
type workspacePool struct {
	lent chan struct{}
	idle sync.Pool
}

func newWorkspacePool(count, size int) *workspacePool {
	return &workspacePool{
		lent: make(chan struct{}, count),
		idle: sync.Pool{New: func() any { return &workspace{buffer: make([]byte, size)} }},
	}
}

func (p *workspacePool) lend(work func(*workspace) error) error {
	p.lent <- struct{}{}
	w, _ := p.idle.Get().(*workspace)
	defer func() {
		p.idle.Put(w)
		<-p.lent
	}()
	return work(w)
}
