package segmenter

import (
	"slices"
	"time"
)

// A producer whose window is full sends its next request only once one is answered. That request would just miss the commit that
// begins as the answer leaves, and so wait for two. A lane therefore pauses after a commit, while such producers refill their windows.
const (
	window = 5 // The most requests that an idempotent producer has in flight on a connection.
	// A request of fewer bytes shows that its producer has no more records waiting. Java's batches are full at 16 KiB.
	backloggedBytes = 12 << 10
	// A pause ends after a quarter of the time that the commit took, within these bounds.
	minRefillTime, maxRefillTime = 2 * time.Millisecond, 10 * time.Millisecond
)

// A pacing is what the segmenter knows of a connection's window. The segmenter's lock guards it.
type pacing struct {
	requests   int           // In flight.
	unblocked  time.Time     // When a full window got an answer. It is zero once another request has come.
	turnaround time.Duration // How long that request took to come, the last time.
}

func (p *pacing) noteRequest(now time.Time) {
	p.requests++
	if !p.unblocked.IsZero() {
		p.turnaround, p.unblocked = now.Sub(p.unblocked), time.Time{}
	}
}

// A refill is a lane's pause. No chunk is cut until the awaited connections have sent their requests, and none commits until the last
// of those requests is durable.
type refill struct {
	until   time.Time
	awaited map[*Connection]bool
	last    *write
}

// beginRefill is called just before the writes of committed chunks are answered. took is how long their commit took.
func (l *lane) beginRefill(chunks []*chunk, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refill = refill{}
	var bytes int
	for _, c := range chunks {
		bytes += len(c.data)
	}
	// A PUT takes too long to wait for, and large chunks gain more from being written while others commit.
	if chunks[0].spooled == nil || bytes >= smallChunkBytes {
		return
	}
	now, limit := time.Now(), min(max(took/4, minRefillTime), maxRefillTime)
	l.refill = refill{until: now.Add(limit), awaited: map[*Connection]bool{}}
	for _, c := range chunks {
		for _, w := range c.writes {
			conn := w.pending.conn
			if conn.pacing.requests != window {
				continue
			}
			conn.pacing.unblocked = now
			// A client that is far away would only hold up the others.
			if conn.pacing.turnaround <= limit/2 {
				l.refill.awaited[conn] = true
			}
		}
	}
}

// note is called for each write that is queued. It reports whether the last awaited request has now come.
func (r *refill) note(w *write) (complete bool) {
	conn := w.pending.conn
	if !r.awaited[conn] {
		return false
	}
	r.last = w
	if conn.pacing.requests >= window || w.portion.weight < backloggedBytes {
		delete(r.awaited, conn)
	}
	return len(r.awaited) == 0
}

// pauses returns for how much longer the lane is to put off its next chunk, and its next commit.
func (l *lane) pauses() (beforeCut, beforeCommit time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.refill
	hasLast := func(c *chunk) bool { return c.durable() && slices.Contains(c.writes, r.last) }
	switch left := time.Until(r.until); {
	case left > 0 && len(r.awaited) > 0:
		return left, left
	case left > 0 && r.last != nil && !slices.ContainsFunc(l.inFlight, hasLast):
		return 0, left
	}
	*r = refill{}
	return 0, 0
}
