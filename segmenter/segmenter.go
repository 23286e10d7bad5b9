// Package segmenter is the write path. It gathers batches into chunks, makes each chunk durable on the spools or in the
// bucket, and commits each lane's chunks in the order in which they were gathered.
//
// The package serves Silt's gateway, and its API may change.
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
	"github.com/silt/silt/segmenter/spool"
)

// These errors say why a batch was not acknowledged. A transactional batch can also fail with ledger.ErrWrongState or
// ledger.ErrWrongProducer.
var (
	ErrUnavailable = errors.New("the batch was not written; send it again")
	ErrUnknown     = errors.New("the batch may have been written; send it again")
	ErrEarly       = errors.New("the batch before this one has not arrived; send both again")
	ErrOutOfOrder  = errors.New("the batch's sequence number does not follow the producer's last")
	ErrDuplicate   = errors.New("the batch's sequence numbers are in the log already, at an offset that is no longer remembered")
	ErrStaleEpoch  = errors.New("the producer has written with a newer epoch")
	ErrGone        = errors.New("the partition was deleted")
)

// Journal orders chunks. A *journal.Commits is one, and documents the methods.
type Journal interface {
	Commit(ctx context.Context, chunks []ledger.Chunk, admit func()) ([][]ledger.Verdict, error)
	StillEarly(b *ledger.Batch) bool
	MayHaveForgotten(id ledger.ProducerID) bool
}

// Writer names segments. A *segments.Store is one, and documents the methods.
type Writer interface {
	NextSegment() segment.ID
	DoneThrough(through segment.ID)
}

// Spools makes chunks durable before the bucket has them. A *spool.Quorum is one, and documents the methods.
type Spools interface {
	Copies() int
	Append(ctx context.Context, chunk []byte, copies int) (spool.Appended, error)
}

// Config says how a Segmenter works. Only Spools, AppendToBucket, Streak and Metrics may be left out.
type Config struct {
	Journal Journal
	Writer  Writer
	Bucket  bucket.Bucket
	Spools  Spools
	// AppendToBucket is (*spool.Quorum).AppendToBucket, if the bucket allows that. Small chunks that come often then share an object.
	AppendToBucket func(ctx context.Context, chunk []byte) (spool.Appended, error)
	Streak         int // After how many such chunks that begins. 0 means defaultStreak.
	// Durable is called with each chunk once it is durable and before it commits, so that readers find it in memory.
	Durable func(id segment.ID, position int64, data []byte)

	FlushInterval time.Duration // The mean time between PUTs of chunks that are not full.
	// MaxBufferedBytes is divided among the lanes. Submit waits when a lane has used its part, or sooner if the bucket is slow.
	MaxBufferedBytes int64

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Segmenter accepts batches through Submit, and writes them to the log while Run is running.
type Segmenter struct {
	cfg      Config
	lanes    []*lane // The quorum lane is left out if there are no spools.
	chunks   *prometheus.CounterVec
	stages   *prometheus.HistogramVec
	complain rate.Sometimes

	parking chan struct{} // Signals that a write was parked.
	stopped chan struct{}

	mu         sync.Mutex // Guards the fields below, the lanes' queues, and every write, stream and Pending.
	parked     []*write
	gaps       map[ledger.ProducerKey]*gap
	lastStream uint64
	lastChunk  segment.ID
}

const (
	expressLane = iota // A second way to the bucket, for quiet clients while others crowd the usual one.
	objectLane
	quorumLane
	laneCount
)

// The express lane has one part in expressParts of the memory, and the other lanes share the rest evenly.
const expressParts = 16

// New returns a Segmenter that is not yet running.
func New(cfg Config) *Segmenter {
	with := promauto.With(cfg.Metrics)
	s := &Segmenter{
		cfg: cfg,
		chunks: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_chunks_total", Help: "Chunks that were committed, by where they were durable then.",
		}, []string{"durable"}),
		stages: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "silt_write_stage_seconds", Help: "Time that a chunk spends in each stage of a write, retries included.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}, []string{"stage"}),
		complain: rate.Sometimes{Interval: 10 * time.Second},
		parking:  make(chan struct{}, 1),
		stopped:  make(chan struct{}),
		gaps:     map[ledger.ProducerKey]*gap{},
	}
	s.chunks.WithLabelValues(inSpools)
	s.chunks.WithLabelValues(inBucket)
	for _, stage := range []string{gathering, inSpools, inBucket, committing} {
		s.stages.WithLabelValues(stage)
	}
	buffered := with.NewGauge(prometheus.GaugeOpts{
		Name: "silt_buffered_bytes", Help: "Bytes of batches that have arrived and are not yet committed or refused.",
	})
	// Each lane has its own buffer. Otherwise writes that wait for the bucket could leave no room for writes to the spools.
	addLane := func(spools Spools, bytes int64, tokens *rate.Limiter) {
		s.lanes = append(s.lanes, &lane{
			Segmenter: s, spools: spools, tokens: tokens, queued: make(chan struct{}, 1), ended: make(chan func()),
			buffer: buffer{limit: min(firstLimit, bytes), max: bytes, accounts: map[clientKey]account{}, gauge: buffered},
		})
	}
	pace, express := rate.Every(cfg.FlushInterval), cfg.MaxBufferedBytes/expressParts
	addLane(nil, express, rate.NewLimiter(pace, putBurst)) // It must not wait for tokens that the crowd takes.
	tokens, rest := rate.NewLimiter(pace, putBurst), cfg.MaxBufferedBytes-express
	if cfg.Spools == nil {
		addLane(nil, rest, tokens)
	} else {
		addLane(nil, rest/2, tokens)
		addLane(cfg.Spools, rest/2, tokens)
	}
	// Only one lane appends, whether to the spools or to the bucket, because a writer fills one segment at a time.
	s.lanes[len(s.lanes)-1].mayAppendToBucket = cfg.AppendToBucket != nil
	return s
}

// Run writes until ctx ends. Writes that are still pending then fail, so a gateway that drains waits for them first.
func (s *Segmenter) Run(ctx context.Context) error {
	defer close(s.stopped)
	var wg sync.WaitGroup
	for _, l := range s.lanes {
		wg.Go(func() { l.run(ctx) })
	}
	wg.Go(func() { s.watchParked(ctx) })
	wg.Wait()
	return nil
}

// Fullness is how much of the fullest lane's buffer is in use, from 0 to 1.
func (s *Segmenter) Fullness() (most float64) {
	for _, l := range s.lanes {
		most = max(most, l.buffer.fullness())
	}
	return most
}

// These are the metric's labels for the stages before and after a chunk is made durable.
const gathering, committing = "gather", "commit"

func (s *Segmenter) timeStage(stage string, began time.Time) {
	s.stages.WithLabelValues(stage).Observe(time.Since(began).Seconds())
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
