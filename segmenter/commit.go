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

// commit commits the chunks, and then finishes or parks each of their writes. During an outage of Postgres it retries until
// the writes' deadlines. If the chunks' segment is sealed, commit leaves the writes as they are and reports false. The
// caller must then make the chunks durable again.
func (l *lane) commit(ctx context.Context, chunks []*chunk) (done bool) {
	began := time.Now()
	defer l.timeStage(committing, began)
	described := make([]ledger.Chunk, len(chunks))
	for i, c := range chunks {
		described[i] = c.describe()
	}
	for {
		verdicts, err := l.cfg.Journal.Commit(ctx, described, func() { l.admit(chunks, described) })
		switch {
		case err == nil:
			l.beginRefill(chunks, time.Since(began))
			l.answerWrites(chunks, verdicts)
			l.chunks.WithLabelValues(chunks[0].where()).Add(float64(len(chunks)))
			return true
		case errors.Is(err, metadata.ErrSealed):
			l.clearDoubt(chunks)
			return false
		}
		l.warn(ctx, "cannot commit", err)
		if errors.Is(err, metadata.ErrUnknown) {
			l.fail(chunks, ErrUnknown)
			return true
		}
		l.clearDoubt(chunks)
		if !errors.Is(err, metadata.ErrUnavailable) || !l.worthRetrying(ctx, retryPause, chunks...) {
			l.fail(chunks, ErrUnavailable)
			return true
		}
	}
}

// admit marks which writes are withdrawn from the commit. Nothing else is appended to the shards between it and the
// commit, so a batch that it lets through is in the log before any copy of it that the client sends later.
func (s *Segmenter) admit(chunks []*chunk, described []ledger.Chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for i, c := range chunks {
		for j, w := range c.writes {
			w.inDoubt = !w.withdrawn(now)
			described[i].Batches[j].Withdrawn = !w.inDoubt
		}
	}
}

func (s *Segmenter) clearDoubt(chunks []*chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range chunks {
		for _, w := range c.writes {
			w.inDoubt = false
		}
	}
}

// worthRetrying pauses, and then reports whether any of the chunks' writes may still commit.
func (s *Segmenter) worthRetrying(ctx context.Context, pause time.Duration, chunks ...*chunk) bool {
	if _, ok := receive(ctx, time.After(pause)); !ok {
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
	ledger.OldDuplicate:  ErrDuplicate,
	ledger.OutOfOrder:    ErrOutOfOrder,
	ledger.StaleEpoch:    ErrStaleEpoch,
	ledger.Gone:          ErrGone,
	ledger.NoTransaction: ledger.ErrWrongState,
	ledger.WrongProducer: ledger.ErrWrongProducer,
}

// answerWrites gives each write the result that its verdict calls for, or parks the write if it came early.
func (s *Segmenter) answerWrites(chunks []*chunk, verdicts [][]ledger.Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, c := range chunks {
		for j, w := range c.writes {
			w.inDoubt = false
			switch v := verdicts[i][j]; v.Outcome {
			case ledger.Stored, ledger.Duplicate:
				s.finish(w, Result{Offset: v.Offset, MaxTimestamp: v.MaxTimestamp, Start: v.Start})
			case ledger.Early:
				s.park(w, c.data[c.positions[j]:][:w.Length], v.Offset)
			default:
				s.finish(w, Result{Err: refusals[v.Outcome]})
			}
		}
	}
}
