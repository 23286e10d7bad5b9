// Package reader is the read path: it waits for records, finds their slices and loads their bytes. Its API may change.
package reader

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

// A read can also fail with metadata.ErrNotFound, if its partition is gone. Any error besides that and ErrOutOfRange is worth a
// retry.
var (
	// ErrOutOfRange means that an offset is before a partition's start or after its head.
	ErrOutOfRange = errors.New("offset out of range")
	// ErrWaiting means that nothing is wrong, but the read is still waiting for room in the cache, or for its bytes to arrive. If
	// it is retried promptly, it keeps its turn.
	ErrWaiting = errors.New("the records are still to be loaded; try again")
)

const (
	tailLoaders    = 8
	sharedLoaders  = 16
	catchUpLoaders = 32

	idlePace = time.Second
)

// Spools reads segments that were committed before the bucket had them. A *spool.Quorum is one, and documents the methods.
type Spools interface {
	Holds(r segment.Range) bool
	Read(ctx context.Context, r segment.Range, onwards bool, check func([]byte) error) (data []byte, checked bool, err error)
}

// Config says how a Reader works. Sharer and Metrics may be left out, and so may Spools if no gateway has a spool.
type Config struct {
	Views  *journal.Views
	Index  *journal.Index
	Bucket bucket.Bucket
	Spools Spools
	// Sharer returns the gateway that loads a fresh segment for this gateway's zone. It reports false if this gateway is to load
	// the segment itself.
	Sharer     func(segment.ID) (_ peer.Peer, elsewhere bool)
	CacheBytes int64
	Logger     *slog.Logger
	Metrics    prometheus.Registerer
}

// A Reader serves reads while Run runs.
type Reader struct {
	cfg Config
	log *slog.Logger

	// There are three caches, each with its own memory and its own loaders.
	//
	// The tail holds fresh segments whole. Shared holds slices of fresh segments that another gateway has loaded. If it used the
	// tail's loaders, two gateways could each have all of their loaders waiting for the other. CatchUp serves readers that are
	// behind the tail, so that they can neither evict the tail nor queue ahead of it.
	tail, shared, catchUp *cache
	answering             atomic.Int64 // Bytes in responses that are not yet released.
	held                  heldSlices
	located               locations
	stalls                stalls

	failures prometheus.Counter
	complain rate.Sometimes
}

// New returns a Reader that is not yet running.
func New(cfg Config) *Reader {
	with := promauto.With(cfg.Metrics)
	lookups := with.NewCounterVec(prometheus.CounterOpts{
		Name: "silt_cache_lookups_total", Help: "Slices that a read looked for in memory.",
	}, []string{"cache", "result"})
	named := func(name string, limit int64) *cache {
		return newCache(limit, lookups.WithLabelValues(name, "hit"), lookups.WithLabelValues(name, "miss"))
	}
	return &Reader{
		cfg: cfg, log: cfg.Logger,
		tail: named("tail", cfg.CacheBytes/2), shared: named("shared", cfg.CacheBytes/8), catchUp: named("catch_up", cfg.CacheBytes/8*3),
		failures: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_read_failures_total", Help: "Slices that were missing, corrupt or too slow to load.",
		}),
		complain: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// Run loads from the bucket until ctx ends.
func (r *Reader) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	for range tailLoaders {
		wg.Go(func() { r.tail.runLoader(ctx, r.loadChunks) })
	}
	for range sharedLoaders {
		wg.Go(func() { r.shared.runLoader(ctx, r.loadShared) })
	}
	for range catchUpLoaders {
		wg.Go(func() { r.catchUp.runLoader(ctx, r.loadSlices) })
	}
	for pause.For(ctx, idlePace) {
		r.dropIdle(time.Now())
	}
	wg.Wait()
	return nil
}

// dropIdle frees what readers that were behind have left. Otherwise it would add to the gateway's memory until the next of them came.
func (r *Reader) dropIdle(now time.Time) {
	r.located.dropExpired(now)
	c := r.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(0, func(e *extent) bool { return c.isIdle(e, now) })
}

func (r *Reader) fail(msg string, err error) {
	r.failures.Inc()
	r.complain.Do(func() { r.log.Error(msg, "err", err) })
}
