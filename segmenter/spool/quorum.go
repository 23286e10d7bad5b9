// Package spool makes chunks durable on several gateways' disks, until the bucket has them.
//
// A writer appends to one open segment at a time. The segment's holders are fixed, and each has every committed chunk.
// Postgres knows the holders and the committed length, so any holder can finish what a writer has begun: it seals the
// segment, which ends all commits to it, and uploads exactly that length.
//
// The package serves Silt's gateway, and its API may change.
package spool

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
	"github.com/silt/silt/metadata/snapshot"
)

// Store knows the spooled segments. A *segments.Store is one, and documents the methods.
type Store interface {
	Writer() segment.WriterID
	NextSegment() segment.ID
	OpenSegment(ctx context.Context, id segment.ID, holders []segment.SpoolID) error
	Seal(ctx context.Context, id segment.ID) (segments.Segment, error)
	Finish(ctx context.Context, sealed segments.Segment, state segments.State) error
	ForgetUnused(ctx context.Context, id segment.ID) error
	ChangeHolders(ctx context.Context, seen segments.Segment, holders, reliedOn []segment.SpoolID) error
	Describe(ctx context.Context, ids ...segment.ID) (map[segment.ID]segments.Segment, error)
	Spooled(ctx context.Context, holder segment.SpoolID) ([]segments.Segment, error)
}

// A Peer is another gateway's spool, such as a peer.Peer. Two Peers for the same spool at the same address must compare equal.
type Peer interface {
	peer.Spool
	Silent() bool
}

// Config says how a Quorum works. Only Folder, Appender, Salvager and Metrics may be left out.
type Config struct {
	Folder   *Folder // This gateway's spool. Without one, the gateway only reads from other spools.
	Zone     string
	Store    Store
	Archive  func(context.Context) (snapshot.Progress, error)
	Bucket   bucket.Bucket
	Appender bucket.Appender // The bucket, for AppendToBucket.
	PeerAt   func(leases.Lease) Peer
	Gateways func() []leases.Lease // Returns the gateways whose leases are live.

	FlushInterval time.Duration

	Salvager Salvager
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// A Quorum is one gateway's part in the spools: as writer, holder and reader.
type Quorum struct {
	cfg      Config
	failures *prometheus.CounterVec
	backlog  prometheus.Gauge
	complain map[string]*rate.Sometimes

	roster    roster
	writer    writer
	keeper    keeper
	locations locations

	searchWanted chan struct{}
}

// These are the metric's labels for the kinds of failure.
const (
	appending = "append"
	uploading = "upload"
	repairing = "mend"
	damaged   = "damaged"
)

// New returns a Quorum that is not yet running.
func New(cfg Config) *Quorum {
	with := promauto.With(cfg.Metrics)
	q := &Quorum{
		cfg: cfg, complain: map[string]*rate.Sometimes{}, searchWanted: make(chan struct{}, 1),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_spool_failures_total", Help: "Appends or their probes, uploads and repairs that failed, and copies that were found damaged.",
		}, []string{"kind"}),
		backlog: with.NewGauge(prometheus.GaugeOpts{
			Name: "silt_spool_backlog_seconds", Help: "The age of the oldest segment that this gateway holds and the bucket lacks.",
		}),
		roster: roster{suspects: map[int64]*suspicion{}},
		writer: writer{active: map[segment.ID]bool{}, lives: make(chan func(context.Context), 1)},
		keeper: keeper{
			wake: make(chan struct{}, 1), emptied: make(chan struct{}), dropping: make(chan struct{}, 1), tasks: map[segment.ID]*task{},
		},
	}
	for _, kind := range []string{appending, uploading, repairing, damaged} {
		q.complain[kind] = &rate.Sometimes{Interval: 10 * time.Second}
		q.failures.WithLabelValues(kind)
	}
	if cfg.Folder != nil {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: "silt_spool_bytes", Help: "Bytes in this gateway's spool."}, func() float64 {
			bytes, _ := cfg.Folder.usage()
			return float64(bytes)
		})
		with.NewGauge(prometheus.GaugeOpts{Name: "silt_spool_max_bytes", Help: "The most that the spool may hold."}).Set(float64(cfg.Folder.limit))
	}
	return q
}

// Run opens, uploads, repairs and drops segments until ctx ends.
func (q *Quorum) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	if q.cfg.Folder != nil {
		wg.Go(func() { q.watchSpools(ctx) })
		wg.Go(func() { q.keep(ctx) })
		wg.Go(func() { q.search(ctx) })
	}
	for {
		select {
		case life := <-q.writer.lives:
			wg.Go(func() { life(ctx) })
		case <-ctx.Done():
			return nil
		}
	}
}

// Own returns this gateway's spool, in the form in which it is served to peers.
func (q *Quorum) Own() peer.Spool { return own{q.cfg.Folder, q} }

type own struct {
	*Folder
	quorum *Quorum
}

func (o own) Repair(ctx context.Context, id segment.ID) error { return o.quorum.repair(ctx, id) }

func (q *Quorum) fail(ctx context.Context, kind, msg string, args ...any) {
	if ctx.Err() == nil {
		q.failures.WithLabelValues(kind).Inc()
		q.complain[kind].Do(func() { q.cfg.Logger.Warn(msg, args...) })
	}
}

// within runs call, and gives up once the call has moved no bytes for the timeout. The call has its own goroutine, because
// it may be waiting for this gateway's disk, which cannot be interrupted.
func within[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (none T, _ error) {
	ctx, cancel := progress.WithStallTimeout(ctx, timeout)
	defer cancel()
	var result T
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = call(ctx)
		ended <- err
	}()
	select {
	case err := <-ended:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// timeoutFor is how long a holder may take to move some bytes before it counts as slow: 500 ms, and 100 ms per MiB.
func timeoutFor(bytes int64) time.Duration {
	return 500*time.Millisecond + time.Duration(bytes)*100*time.Millisecond>>20
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
