package journal

import (
	"context"
	"fmt"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/internal/pg"
)

const (
	// pollInterval is how soon a gateway learns of what others have committed, if no request or hint causes a refresh sooner.
	pollInterval = 100 * time.Millisecond
	// refreshPace is the least time between refreshes. Requests that arrive within it share the next one.
	refreshPace = 5 * time.Millisecond
)

const selectForgottenThrough = `SELECT forgotten_through FROM producer_ids WHERE one`

// KeepRefreshing refreshes whenever a request needs it, and at least once in every pollInterval, until ctx ends.
func (vs *Views) KeepRefreshing(ctx context.Context) error {
	for failing := false; ; {
		began := time.Now()
		err := vs.Refresh(ctx)
		vs.contact.Store(vs.contact.Load().after(err))
		vs.refreshed.Signal()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !failing:
			vs.pool.Log.Warn("lost postgres", "err", err)
		case err == nil && failing:
			vs.pool.Log.Info("postgres is back")
		}
		pace := refreshPace
		failing = err != nil
		if failing {
			pace = pollInterval
		}
		pause.For(ctx, pace-time.Since(began))
		select {
		case <-vs.refreshWanted:
		case <-time.After(pollInterval - time.Since(began)):
		case <-ctx.Done():
		}
	}
}

// A contact says when a refresh last succeeded, and whether one has failed since.
type contact struct {
	at     time.Time
	failed bool
}

func (c *contact) after(err error) *contact {
	if err == nil || c == nil {
		return &contact{time.Now(), err != nil}
	}
	return &contact{c.at, true}
}

// LostSince reports whether Postgres is unreachable, and if so when it last answered. It is unreachable if the last refresh failed,
// or none has ended for a lease's term.
func (vs *Views) LostSince() (_ time.Time, lost bool) {
	c := vs.contact.Load()
	if c == nil {
		return time.Time{}, false
	}
	return c.at, c.failed || time.Since(c.at) > pg.LeaseTerm
}

// Reload drops the topics and the views, which may hold what the database has lost, and reads them again.
func (vs *Views) Reload(ctx context.Context) error {
	vs.refreshing.Lock()
	vs.catalog.mu.Lock()
	vs.catalog.version, vs.catalog.confirmed = 0, time.Time{}
	vs.catalog.mu.Unlock()
	for i := range vs.shards {
		sh := &vs.shards[i]
		sh.mu.Lock()
		sh.replace(nil)
		sh.mu.Unlock()
	}
	vs.refreshing.Unlock()
	return vs.Refresh(ctx)
}

// Refresh brings the topics and every view in use up to date, in one round trip.
func (vs *Views) Refresh(ctx context.Context) error {
	vs.refreshing.Lock()
	defer vs.refreshing.Unlock()
	var shards []ledger.Shard
	for id := range ledger.Shard(ledger.Shards) {
		if vs.shards[id].wanted() {
			shards = append(shards, id)
		}
	}
	vs.metrics.refreshes.Inc()
	db := vs.pool.Control.Pipeline()
	var forgotten int64
	pg.ScanRow(db.Queue(selectForgottenThrough), &forgotten)
	// Topics are read first and applied last, so that the views know every partition that a topic names.
	topics := vs.catalog.queueRefresh(db)
	views := vs.queueCatchUp(db, shards)
	if err := db.Send(ctx); err != nil {
		return err
	}
	vs.forgottenThrough.Store(forgotten)
	views.apply()
	vs.catalog.apply(topics)
	return nil
}

// refreshUntil asks for refreshes until done reports true. It fails with ErrUnavailable if ctx ends first.
func (vs *Views) refreshUntil(ctx context.Context, done func() bool) error {
	for {
		refreshed := vs.refreshed.Next()
		if done() {
			return nil
		}
		notify(vs.refreshWanted)
		select {
		case <-refreshed:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", pg.ErrUnavailable, ctx.Err())
		}
	}
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
