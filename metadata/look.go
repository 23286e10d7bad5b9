package metadata

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
)

const (
	// pollInterval is how soon a gateway learns of what others have committed, if no request makes it look.
	pollInterval = 100 * time.Millisecond
	// lookPace is the least time between looks. Requests that arrive in it share the next one.
	lookPace = 5 * time.Millisecond
)

const selectForgottenThrough = `SELECT forgotten_through FROM producer_ids WHERE one`

// keepLooking looks at Postgres whenever a request needs it, and at every pollInterval.
func (s *Store) keepLooking(ctx context.Context) error {
	for failing := false; ; {
		began := time.Now()
		err := s.look(ctx)
		s.looked.signal()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !failing:
			s.log.Warn("lost postgres", "err", err)
		case err == nil && failing:
			s.log.Info("postgres is back")
		}
		pace := lookPace
		if failing = err != nil; failing {
			pace = pollInterval
		}
		pause.For(ctx, pace-time.Since(began))
		select {
		case <-s.lookWanted:
		case <-time.After(pollInterval - time.Since(began)):
		case <-ctx.Done():
		}
	}
}

// look brings the topics and every view in use up to date, in one round trip.
func (s *Store) look(ctx context.Context) error {
	var shards []ledger.Shard
	for id := range ledger.Shard(ledger.Shards) {
		if s.shards[id].wanted() {
			shards = append(shards, id)
		}
	}
	s.metrics.looks.Inc()
	db := read(s.control)
	var forgotten int64
	scanRow(db.queue(selectForgottenThrough), &forgotten)
	// Topics are read first and applied last, so that the views know every partition that a topic names.
	topics := s.catalog.queueRefresh(db)
	views := s.queueCatchUp(db, shards)
	if err := db.send(ctx); err != nil {
		return err
	}
	s.forgottenThrough.Store(forgotten)
	views.apply()
	s.catalog.apply(topics)
	return nil
}

// lookUntil asks for looks until done reports true.
func (s *Store) lookUntil(ctx context.Context, done func() bool) error {
	for {
		looked := s.looked.next()
		if done() {
			return nil
		}
		notify(s.lookWanted)
		select {
		case <-looked:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
		}
	}
}

// A LogState is a partition as this process knows it.
type LogState struct {
	ledger.Log
	// Err is ErrNotFound if the partition does not exist, and ErrUnavailable if its shard is stopped or not loaded.
	Err error

	confirmed time.Time
}

// Logs returns the partitions as the views hold them, however stale that is.
func (s *Store) Logs(partitions []ledger.Partition) []LogState {
	now := time.Now()
	logs := make([]LogState, len(partitions))
	for i, p := range partitions {
		l, sh := &logs[i], &s.shards[p.Shard]
		sh.mu.Lock()
		sh.used, l.confirmed = now, sh.confirmed
		var exists bool
		if sh.view == nil {
			l.Err = ErrUnavailable
			if sh.isStopped() {
				l.confirmed = now
			}
		} else if l.Log, exists = sh.view.Log(p.ID); !exists {
			l.Err = ErrNotFound
		}
		sh.mu.Unlock()
	}
	return logs
}

// ConfirmedLogs returns the partitions as of a look at Postgres that began after since.
func (s *Store) ConfirmedLogs(ctx context.Context, partitions []ledger.Partition, since time.Time) ([]LogState, error) {
	var logs []LogState
	err := s.lookUntil(ctx, func() bool {
		logs = s.Logs(partitions)
		for i := range logs {
			if !logs[i].confirmed.After(since) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return logs, nil
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// A broadcast wakes everyone who waits for its next signal.
type broadcast struct {
	mu sync.Mutex
	ch chan struct{}
}

func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

func (b *broadcast) signal() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch != nil {
		close(b.ch)
		b.ch = nil
	}
}
