package segmenter

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// A batch is early when its predecessor has not committed. Java's producer causes that whenever a route moves,
// because it sends to the new gateway without waiting for the old one. Clients take OUT_OF_ORDER_SEQUENCE_NUMBER
// for lost data, so such a batch waits a moment, is then refused retriably, and gets that error only if the gap lasts.
const (
	minParkTime   = time.Second
	parkedFlushes = 4 // With a long flush interval, the predecessor needs longer.
	parkCheck     = 10 * time.Millisecond

	gapTimeout = 30 * time.Second
	gapMemory  = 2 * gapTimeout // After this long without a try, the client has given that batch up.
	maxGaps    = 1 << 16        // Reaching it forgets them all, which only makes their producers wait longer.

	// A producer whose state may be lost has no predecessor to wait for. It is still refused for this long,
	// so that if it is in fact new, it goes back to its first batch.
	forgottenTimeout = 2 * time.Second
)

// A gap is a place in a producer's sequence that its batches keep overshooting.
type gap struct {
	after       ledger.Offset // The producer's last batch in the log.
	epoch       int16
	lowest      int32     // The lowest sequence that was early.
	since, seen time.Time // When that sequence was first and last tried.
}

// park deals with an early write, whose bytes are data. The caller holds the lock.
func (s *Segmenter) park(w *write, data []byte, after ledger.Offset) {
	now := time.Now()
	g := s.noteGap(w, after, now)
	lasting := now.Sub(g.since) >= gapTimeout
	forgotten := after == ledger.NoOffset && s.cfg.Journal.MayHaveForgotten(w.Producer)
	if lasting && !forgotten {
		s.finish(w, Result{Err: ErrOutOfOrder})
		return
	}

	// It will go into another chunk: this one may hold nothing else, and be deleted.
	w.data = bytes.Clone(data)
	calm := now.Sub(w.pending.lastDeparture) >= gapTimeout
	if forgotten && w.Sequence == g.lowest && (lasting || calm && now.Sub(g.since) >= forgottenTimeout) {
		w.Resume = true
		w.portion.enqueue(w)
		return
	}
	if w.parkedAt.IsZero() {
		w.parkedAt = now
	}
	s.parked = append(s.parked, w)
	notify(s.parking)
}

func (s *Segmenter) noteGap(w *write, after ledger.Offset, now time.Time) *gap {
	key, _ := w.ProducerKey()
	g := s.gaps[key]
	if g == nil || g.after != after || g.epoch != w.Epoch || now.Sub(g.seen) > gapMemory {
		if len(s.gaps) >= maxGaps {
			clear(s.gaps)
		}
		g = &gap{after: after, epoch: w.Epoch, lowest: w.Sequence, since: now}
		s.gaps[key] = g
	}
	if w.Sequence <= g.lowest {
		g.lowest, g.seen = w.Sequence, now
	}
	return g
}

// restartGap makes an unknown producer's early batch wait afresh when a lower one arrives. The lower batch may fail
// before it is judged, and would be out of order for good if the early one were stored meanwhile. The caller holds the lock.
func (s *Segmenter) restartGap(w *write) {
	key, _ := w.ProducerKey()
	if g := s.gaps[key]; g != nil && g.after == ledger.NoOffset && g.epoch == w.Epoch && w.Sequence < g.lowest {
		delete(s.gaps, key)
	}
}

func (s *Segmenter) watchParked(ctx context.Context) {
	for {
		if _, ok := receive(ctx, s.parking); !ok {
			return
		}
		for s.checkParked() {
			if _, ok := receive(ctx, time.After(parkCheck)); !ok {
				return
			}
		}
	}
}

// checkParked sends on the writes whose turn has come, refuses those that have waited enough,
// and reports whether any are left. A stream's writes go on together, since each needs the one before.
func (s *Segmenter) checkParked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := map[*stream]bool{}
	for _, w := range s.parked {
		due[w.stream] = due[w.stream] || !s.cfg.Journal.StillEarly(&w.Batch)
	}
	now, parkTime := time.Now(), max(minParkTime, parkedFlushes*s.cfg.FlushInterval)
	s.parked = slices.DeleteFunc(s.parked, func(w *write) bool {
		switch {
		case due[w.stream]:
			w.portion.enqueue(w)
		case w.withdrawn(now) || now.Sub(w.parkedAt) >= parkTime:
			s.finish(w, Result{Err: ErrEarly})
		default:
			return false
		}
		return true
	})
	return len(s.parked) > 0
}
