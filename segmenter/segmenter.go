// Package segmenter is the write path. It gathers batches into chunks, makes each chunk durable in
// the bucket, and commits the chunks in the order in which they were gathered.
package segmenter

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// What can become of a batch, other than that it is in the log or that the ledger refuses it for its transaction.
var (
	ErrUnavailable = errors.New("the batch was not written; send it again")
	ErrUnknown     = errors.New("the batch may have been written; send it again")
	ErrEarly       = errors.New("the batch before this one has not arrived; send both again")
	ErrOutOfOrder  = errors.New("the batch's sequence number does not follow the producer's last")
	ErrStaleEpoch  = errors.New("the producer has written with a newer epoch")
	ErrGone        = errors.New("the partition was deleted")
)

// Journal orders chunks. A *metadata.Store is one, and documents the methods.
type Journal interface {
	NextSegment() segment.ID
	Commit(ctx context.Context, chunks []ledger.Chunk, locked func()) ([][]ledger.Verdict, error)
	StillEarly(b *ledger.Batch) bool
	MayHaveForgotten(id ledger.ProducerID) bool
}

// Config says how a Segmenter works. Only Metrics may be left out.
type Config struct {
	Journal Journal
	Bucket  bucket.Bucket
	// Uploaded is given each segment before it commits, so that readers find it in memory.
	Uploaded func(id segment.ID, data []byte)

	FlushInterval    time.Duration // The mean time between PUTs of chunks that are not full.
	MaxBufferedBytes int64         // Reaching it makes Submit wait, as does less if the bucket is slow.

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Segmenter takes writes while Run runs.
type Segmenter struct {
	cfg      Config
	buffer   buffer
	complain rate.Sometimes

	queued, parking chan struct{} // Each says that there is news for one loop.
	stopped         chan struct{}

	mu          sync.Mutex // Guards these, and the state of every write, stream and Pending.
	queue       []parcel
	queuedBytes int64
	parked      []*write
	gaps        map[ledger.ProducerKey]*gap
	lastStream  uint64
}

// New returns a Segmenter that is not yet running.
func New(cfg Config) *Segmenter {
	return &Segmenter{
		cfg: cfg,
		buffer: buffer{
			limit: min(firstLimit, cfg.MaxBufferedBytes), max: cfg.MaxBufferedBytes,
			gauge: promauto.With(cfg.Metrics).NewGauge(prometheus.GaugeOpts{
				Name: "silt_buffered_bytes", Help: "Bytes of batches that have arrived and are not yet committed or refused.",
			}),
		},
		complain: rate.Sometimes{Interval: 10 * time.Second},
		queued:   make(chan struct{}, 1),
		parking:  make(chan struct{}, 1),
		stopped:  make(chan struct{}),
		gaps:     map[ledger.ProducerKey]*gap{},
	}
}

// Run writes until ctx ends. What is pending then fails, so a caller that drains waits for its writes first.
func (s *Segmenter) Run(ctx context.Context) error {
	defer close(s.stopped)
	lane := make(chan *chunk, maxChunksInFlight)
	var wg sync.WaitGroup
	wg.Go(func() { s.gather(ctx, lane) })
	wg.Go(func() { s.commitInOrder(ctx, lane) })
	wg.Go(func() { s.watchParked(ctx) })
	wg.Wait()
	return nil
}

func (s *Segmenter) warn(ctx context.Context, msg string, err error) {
	if ctx.Err() == nil {
		s.complain.Do(func() { s.cfg.Logger.Warn(msg, "err", err) })
	}
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// receive reports false if ctx ends before ch has a value.
func receive[T any](ctx context.Context, ch <-chan T) (v T, ok bool) {
	select {
	case v = <-ch:
		return v, true
	case <-ctx.Done():
		return v, false
	}
}
