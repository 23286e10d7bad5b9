// Package archiver copies the database's changes to the bucket, so that the database can be made again from there.
//
// Every gateway and compactor runs an Archiver, and the one that holds the lease writes. Any of them may be killed or paused at any
// point: an increment's key can be taken only once, and the database records an increment only under the lease.
//
// Its API may change.
package archiver

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/snapshot"
)

// These say why waiting would not make the archive advance.
var (
	ErrBehind   = snapshot.ErrBehind   // Stop: another database has written to the archive.
	ErrNotBegun = snapshot.ErrNotBegun // Go on without the archive: processes of the previous release may be running.
)

// Config says how an Archiver works. It needs Store and Bucket.
type Config struct {
	Store  *metadata.Store
	Bucket bucket.Bucket
	// MakeRoom runs a write, and frees room and runs it again if it fails. It is used only while a deletion waits for the archive.
	MakeRoom func(ctx context.Context, write func() error) error
	Interval time.Duration // Between increments, if it is not to be 2 seconds. Most other times scale with it.
	Logger   *slog.Logger
	Metrics  prometheus.Registerer // May be nil.
}

// An Archiver writes the archive whenever it holds the lease.
type Archiver struct {
	cfg    Config
	limits limits
	store  *snapshot.Store
	log    *slog.Logger
	age    *age

	failing atomic.Bool // A failure has been logged, and no round has finished since.
}

// New returns an Archiver, which does nothing until Run or Flush is called.
func New(cfg Config) *Archiver {
	return &Archiver{
		cfg: cfg, limits: limitsFor(cmp.Or(cfg.Interval, defaultInterval)),
		store: cfg.Store.Snapshots, log: cmp.Or(cfg.Logger, slog.Default()), age: newAge(cfg.Metrics),
	}
}

// Run archives whenever no other process does, until ctx ends. It outlasts any outage, and its only error is ErrBehind.
// It returns that once it has closed the database, which stops every other process too.
func (a *Archiver) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { a.watchAge(ctx) })

	var lastOutage time.Time
	for wait := time.Duration(0); pause.For(ctx, wait); {
		wait = a.limits.poll
		p, err := a.store.Progress(ctx)
		switch {
		case err != nil:
			lastOutage = time.Now()
		case !p.Begun:
			// An outage of Postgres silences the older processes too, so they get time to show that they are alive.
			if time.Since(lastOutage) > snapshot.OldProcessSilence {
				a.begin(ctx)
			}
		case !p.Leased:
			switch err := a.lead(ctx, (*term).run); {
			case errors.Is(err, ErrBehind):
				return err
			case errors.Is(err, errFailing):
				wait = a.limits.interval // Another process may be able to reach the bucket.
			}
		}
	}
	return nil
}

// begin raises the version gate if it can. A failure is not reported, because Run tries again.
func (a *Archiver) begin(ctx context.Context) {
	if raised, _ := a.store.RaiseGate(ctx); raised {
		a.log.Info("no process of the previous release is left, so archiving begins")
	}
}

// Flush has an increment written, and returns once all that was committed before the call is in the archive. It writes the increment
// itself unless another process holds the lease. It fails with ErrBehind or ErrNotBegun, and at the first failure of its own.
func (a *Archiver) Flush(ctx context.Context) error { return a.flushFor(ctx, snapshot.ToKeep) }

// FlushToDelete is Flush for a caller that must finish before objects can be deleted. Its writes may make room in a full bucket.
func (a *Archiver) FlushToDelete(ctx context.Context) error {
	return a.flushFor(ctx, snapshot.ToDelete)
}

func (a *Archiver) flushFor(ctx context.Context, why snapshot.Purpose) error {
	if _, err := a.store.RaiseGate(ctx); err != nil {
		return err
	}
	p, err := a.store.Request(ctx, why)
	for before := p; err == nil; p, err = a.store.Progress(ctx) {
		if done, err := p.Covers(before); done || err != nil {
			return err
		}
		if !p.Leased {
			switch err := a.lead(ctx, (*term).flush); {
			case err == nil:
				continue
			case !errors.Is(err, metadata.ErrConflict) && !errors.Is(err, snapshot.ErrLeaseLost):
				return err
			}
		}
		if !pause.For(ctx, a.limits.poll/4) {
			return ctx.Err()
		}
	}
	return err
}
