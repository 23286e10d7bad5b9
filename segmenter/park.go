package segmenter

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// A batch is early when its predecessor has not committed. Java's producer causes that whenever a route moves, because it
// sends to the new gateway without waiting for the old one. Clients take OUT_OF_ORDER_SEQUENCE_NUMBER to mean that data was
// lost. So an early batch is parked for a moment and then refused with a retriable error. It gets
// OUT_OF_ORDER_SEQUENCE_NUMBER only once the gap has lasted for gapTimeout.
const (
	minParkTime   = time.Second
	parkedFlushes = 4 // A write is parked for this many flush intervals if that is longer, since its predecessor is slower then.
	parkCheck     = 10 * time.Millisecond

	gapTimeout = 30 * time.Second
	gapMemory  = 2 * gapTimeout // A client that has not sent a batch again for this long has given it up.
	maxGaps    = 1 << 16        // At this many, all gaps are forgotten, which only makes their producers wait longer.

	// If the journal may have forgotten a producer, the predecessor of its batch may never come, so the batch is accepted.
	// It is first refused for this long, so that a producer that is in fact new goes back to its first batch.
	forgottenTimeout = 2 * time.Second
)

// A gap records that a producer's batches keep arriving ahead of its next sequence number.
type gap struct {
	after       ledger.Offset // The offset of the producer's last batch in the log.
	epoch       int16
	lowest      int32     // The lowest sequence that was early.
	since, seen time.Time // When that sequence was first and last tried.
}

// park decides what becomes of an early write, whose bytes are data. The write usually waits for its predecessor. It is
// refused if the gap has lasted too long, or queued to resume its producer if the journal has forgotten that. The caller
// holds the segmenter's lock.
func (s *Segmenter) park(w *write, data []byte, after ledger.Offset) {
	now := time.Now()
	g := s.noteGap(w, after, now)
	lasting := now.Sub(g.since) >= gapTimeout
	forgotten := after == ledger.NoOffset && s.cfg.Journal.MayHaveForgotten(w.Producer)
	if lasting && !forgotten {
		s.finish(w, Result{Err: ErrOutOfOrder})
		return
	}

	// The write will go into a new chunk, because its present chunk may hold nothing else and be deleted.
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

// restartGap restarts the wait of an unknown producer's early batch when a batch with a lower sequence number arrives. The
// lower batch may fail before the ledger sees it. If the early batch were stored meanwhile, the lower one would be out of
// order for good. The caller holds the segmenter's lock.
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

// checkParked queues the parked writes that are no longer early, refuses those that have waited long enough, and reports
// whether any are left. A stream's writes are queued together, since each needs the one before it.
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
