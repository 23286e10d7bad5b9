// Package reader is the read path: it waits for records, finds their slices and loads their bytes.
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
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

// ErrOutOfRange means that an offset is before a partition's start or after its head.
// A read can also fail with metadata.ErrNotFound; any other error is worth a retry.
var ErrOutOfRange = errors.New("offset out of range")

const (
	tailLoaders    = 8
	catchUpLoaders = 32
)

// Config says how a Reader works. Only Metrics may be left out.
type Config struct {
	Store      *metadata.Store
	Bucket     bucket.Bucket
	CacheBytes int64
	Logger     *slog.Logger
	Metrics    prometheus.Registerer
}

// A Reader serves reads while Run runs.
type Reader struct {
	store *metadata.Store
	log   *slog.Logger

	// The tail holds fresh segments whole. Readers that are behind it have their own memory and their own
	// loaders, so they can neither evict it nor queue ahead of it.
	tail, catchUp *cache
	answering     atomic.Int64 // Bytes in responses that are not yet released.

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
		return newCache(cfg.Bucket, limit, lookups.WithLabelValues(name, "hit"), lookups.WithLabelValues(name, "miss"))
	}
	return &Reader{
		store: cfg.Store, log: cfg.Logger,
		tail: named("tail", cfg.CacheBytes/2), catchUp: named("catch_up", cfg.CacheBytes/2),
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
		wg.Go(func() { r.tail.runLoader(ctx) })
	}
	for range catchUpLoaders {
		wg.Go(func() { r.catchUp.runLoader(ctx) })
	}
	wg.Wait()
	return nil
}

// Keep puts a segment that this process wrote into the tail. The caller must not change data afterwards.
func (r *Reader) Keep(id segment.ID, data []byte) {
	e := newExtent(id, 0, int64(len(data)), wholeSegment)
	e.data = data
	e.verified.Store(true)
	close(e.loaded)
	r.tail.mu.Lock()
	defer r.tail.mu.Unlock()
	r.tail.add(e)
}

func (r *Reader) fail(msg string, err error) {
	r.failures.Inc()
	r.complain.Do(func() { r.log.Error(msg, "err", err) })
}
