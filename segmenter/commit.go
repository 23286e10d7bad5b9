package segmenter

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// retryPause is the time between tries while Postgres or the bucket is unavailable.
const retryPause = 100 * time.Millisecond

// commitInOrder commits the lane's chunks in order, however their uploads finish. Those that are ready
// together share a transaction, so a slower Postgres means larger commits and not a longer queue.
func (s *Segmenter) commitInOrder(ctx context.Context, lane <-chan *chunk) {
	var next *chunk
	for {
		var ok bool
		if next == nil {
			if next, ok = receive(ctx, lane); !ok {
				return
			}
		}
		if _, ok = receive(ctx, next.uploaded); !ok {
			return
		}
		if next.err != nil {
			s.warn(ctx, "cannot upload a segment", next.err)
			s.fail([]*chunk{next}, ErrUnavailable)
			next = nil
			continue
		}
		var ready []*chunk
		for next != nil && next.durable() && len(ready) < maxChunksInFlight {
			ready = append(ready, next)
			select {
			case next = <-lane:
			default:
				next = nil
			}
		}
		s.commit(ctx, ready)
	}
}

func (c *chunk) durable() bool {
	select {
	case <-c.uploaded:
		return c.err == nil
	default:
		return false
	}
}

// commit finishes every write of the chunks, or parks it. It holds them through an outage until their deadlines.
func (s *Segmenter) commit(ctx context.Context, chunks []*chunk) {
	described := make([]ledger.Chunk, len(chunks))
	for i, c := range chunks {
		described[i] = c.Chunk
	}
	for {
		verdicts, err := s.cfg.Journal.Commit(ctx, described, func() { s.admit(chunks) })
		if err == nil {
			s.settle(chunks, verdicts)
			return
		}
		s.warn(ctx, "cannot commit", err)
		if errors.Is(err, metadata.ErrUnknown) {
			s.fail(chunks, ErrUnknown)
			return
		}
		if !errors.Is(err, metadata.ErrUnavailable) || !s.worthRetrying(ctx, chunks) {
			s.fail(chunks, ErrUnavailable)
			return
		}
	}
}

// admit runs while the shards are locked, so a batch that it lets through precedes any copy that its client sends later.
func (s *Segmenter) admit(chunks []*chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, c := range chunks {
		for i, w := range c.writes {
			w.inDoubt = !w.withdrawn(now)
			c.Batches[i].Withdrawn = !w.inDoubt
		}
	}
}

// worthRetrying pauses, and then reports whether any of the chunks' writes may still commit.
func (s *Segmenter) worthRetrying(ctx context.Context, chunks []*chunk) bool {
	if _, ok := receive(ctx, time.After(retryPause)); !ok {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, c := range chunks {
		for _, w := range c.writes {
			if !w.withdrawn(now) {
				return true
			}
		}
	}
	return false
}

func (s *Segmenter) fail(chunks []*chunk, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range chunks {
		for _, w := range c.writes {
			s.finish(w, Result{Err: err})
		}
	}
}

var refusals = map[ledger.Outcome]error{
	ledger.Dropped:       ErrUnavailable,
	ledger.OutOfOrder:    ErrOutOfOrder,
	ledger.StaleEpoch:    ErrStaleEpoch,
	ledger.Gone:          ErrGone,
	ledger.NoTransaction: ledger.ErrWrongState,
	ledger.WrongProducer: ledger.ErrWrongProducer,
}

func (s *Segmenter) settle(chunks []*chunk, verdicts [][]ledger.Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, c := range chunks {
		for j, w := range c.writes {
			w.inDoubt = false
			switch v := verdicts[i][j]; v.Outcome {
			case ledger.Stored, ledger.Duplicate:
				s.finish(w, Result{Offset: v.Offset, MaxTimestamp: v.MaxTimestamp, Start: v.Start})
			case ledger.Early:
				s.park(w, c.data[c.Batches[j].Position:][:w.Length], v.Offset)
			default:
				s.finish(w, Result{Err: refusals[v.Outcome]})
			}
		}
	}
}
