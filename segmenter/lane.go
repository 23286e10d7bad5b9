package segmenter

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/segment"
)

const (
	// With this many chunks in a lane, batches gather into larger ones.
	maxChunksInFlight = 16
	minCopies         = 2
)

// A lane commits its chunks in the order in which it gathered them, wherever and whenever each became durable.
// One goroutine makes all its decisions, and starts others for whatever waits.
type lane struct {
	*Segmenter
	spools Spools // Nil on the object lane.
	buffer buffer
	queued chan struct{}
	ended  chan func() // Carries the outcome of what was started, to be applied by the lane's goroutine.

	// The segmenter's lock guards these.
	queue       []*write
	queuedBytes int64
	oldest      segment.ID // Of the chunks in flight. Zero if there are none.

	inFlight              []*chunk
	running               int
	appending, committing bool
	failedAppend          bool
	reseals               int       // How often the spooled chunks have lost their places.
	lastFull              time.Time // When a full chunk last left for the bucket.
}

func (l *lane) run(ctx context.Context) {
	for ctx.Err() == nil {
		l.commitNext(ctx)
		var again <-chan time.Time
		if wait := l.makeDurable(ctx); wait > 0 {
			again = time.After(wait)
		}
		select {
		case apply := <-l.ended:
			l.running--
			apply()
		case <-l.queued:
		case <-again:
		case <-ctx.Done():
		}
	}
	for ; l.running > 0; l.running-- {
		(<-l.ended)()
	}
	l.unspool()
}

func (l *lane) start(work func() (apply func())) {
	l.running++
	go func() { l.ended <- work() }()
}

// makeDurable starts what it can, and says how soon time alone may let it start more.
func (l *lane) makeDurable(ctx context.Context) (again time.Duration) {
	if l.spools == nil {
		return l.uploadAll(ctx)
	}
	if available := l.spools.Copies(); available >= minCopies {
		l.spoolNext(ctx, available)
		return 0
	}
	if again = l.uploadAll(ctx); len(l.inFlight) > 0 && (again == 0 || again > retryPause) {
		return retryPause // The spools may return before a PUT does.
	}
	return again
}

// spoolNext appends the oldest chunk that is not durable, even if its PUT is under way. One append runs at a time,
// so what arrives meanwhile shares the next one's fsync, and chunks lie in a segment in the order of their commits.
func (l *lane) spoolNext(ctx context.Context, available int) {
	if l.appending {
		return
	}
	for !slices.ContainsFunc(l.inFlight, (*chunk).needsStorage) {
		if waiting, _ := l.backlog(); !waiting || len(l.inFlight) >= maxChunksInFlight {
			return
		}
		l.cut()
	}
	c := l.inFlight[slices.IndexFunc(l.inFlight, (*chunk).needsStorage)]
	if c.copies > available {
		l.withdrawBeyond(c, available)
	}
	var pause time.Duration
	if l.failedAppend { // After one failure there are other holders to try. After two, Postgres may be away.
		pause = retryPause
	}
	l.appending = true
	copies, reseals := c.copies, l.reseals
	l.start(func() func() {
		defer l.buffer.observe(int64(len(c.data)), time.Now())
		defer l.timeStage(inSpools, time.Now())
		spooled, err := l.spools.Append(ctx, c.data, copies)
		cannotCommit := err != nil && !l.worthRetrying(ctx, pause, c)
		return func() {
			l.appending, l.failedAppend = false, err != nil
			switch {
			case err != nil:
				c.cannotCommit = c.cannotCommit || cannotCommit
			case spooled.Segment.Writer != c.id.Writer:
				// This process has taken a new name. The segment would fail its checks if a commit reached past the chunk.
				spooled.Retire()
				spooled.Release()
				c.cannotCommit = true
			case !c.needsStorage() || reseals != l.reseals:
				spooled.Release()
			default:
				c.spooled = &spooled
				l.cfg.Durable(spooled.Segment, spooled.Position, c.data)
				if c.uploading != nil {
					c.uploading()
				}
			}
		}
	})
}

// withdrawBeyond has the writes that need more spools than are left refused, so that they come back on the object lane.
func (l *lane) withdrawBeyond(c *chunk, available int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.copies = available
	for _, w := range c.writes {
		w.stream.failed = w.stream.failed || w.copies > available
	}
}

// uploadAll cuts a chunk for each token, and a full one without, and has every chunk that is not durable uploaded.
func (l *lane) uploadAll(ctx context.Context) (again time.Duration) {
	for {
		for _, c := range l.inFlight {
			if c.needsStorage() && c.uploading == nil {
				l.upload(ctx, c)
			}
		}
		waiting, full := l.backlog()
		if !waiting || len(l.inFlight) >= maxChunksInFlight {
			return 0
		}
		if full {
			l.lastFull = time.Now()
		} else if wait := l.takeToken(); wait > 0 {
			return wait
		}
		l.cut()
	}
}

// takeToken returns 0 if a chunk that is not full may leave, and else how soon to ask again.
// While full chunks keep coming, a token would only pay a PUT for the scraps between them.
func (l *lane) takeToken() time.Duration {
	if wait := l.cfg.FlushInterval - time.Since(l.lastFull); wait > 0 {
		return wait
	}
	if l.tokens.Allow() {
		return 0
	}
	return max(0, time.Duration((1-l.tokens.Tokens())*float64(l.cfg.FlushInterval))) + time.Microsecond
}

// upload holds a chunk through an outage of the bucket for as long as any of its writes may still commit.
// The PUT precedes the commit: a crash between them leaves an orphan, never an offset that points at nothing.
func (l *lane) upload(ctx context.Context, c *chunk) {
	ctx, cancel := context.WithCancel(ctx)
	c.uploading = cancel
	l.start(func() func() {
		defer cancel()
		defer l.buffer.observe(int64(len(c.data)), time.Now())
		defer l.timeStage(inBucket, time.Now())
		err := l.cfg.Bucket.Put(ctx, c.id.Key(), c.data)
		for err != nil && l.worthRetrying(ctx, retryPause, c) {
			err = l.cfg.Bucket.Put(ctx, c.id.Key(), c.data)
		}
		cannotCommit := err != nil && ctx.Err() == nil
		if cannotCommit {
			l.warn(ctx, "cannot upload a segment", err)
		}
		return func() {
			if c.uploading, c.cannotCommit = nil, c.cannotCommit || cannotCommit; err == nil && c.needsStorage() {
				c.stored = true
				l.cfg.Durable(c.id, 0, c.data)
			}
		}
	})
}

// commitNext commits the oldest chunks. Those that are ready together share a transaction,
// so a slower Postgres means larger commits and not a longer queue.
func (l *lane) commitNext(ctx context.Context) {
	if l.committing {
		return
	}
	for len(l.inFlight) > 0 && l.inFlight[0].cannotCommit && !l.inFlight[0].durable() {
		l.fail(l.inFlight[:1], ErrUnavailable)
		l.remove(1)
	}
	if len(l.inFlight) == 0 || !l.inFlight[0].durable() {
		return
	}
	n := 1
	for n < len(l.inFlight) && l.inFlight[0].commitsWith(l.inFlight[n]) {
		n++
	}
	ready := slices.Clone(l.inFlight[:n])
	l.committing = true
	l.start(func() func() {
		done := l.commit(ctx, ready)
		return func() {
			if l.committing = false; done {
				l.remove(n)
				return
			}
			ready[0].spooled.Retire()
			l.unspool()
		}
	})
}

// unspool takes every chunk out of its segment, also those in a later one, so that all are appended again in order.
func (l *lane) unspool() {
	l.reseals++
	for _, c := range l.inFlight {
		if c.spooled != nil {
			c.spooled.Release()
			c.spooled = nil
		}
	}
}

// remove takes the oldest chunks out of the lane, and tells the journal how far both lanes have got.
func (l *lane) remove(n int) {
	for _, c := range l.inFlight[:n] {
		if c.removed = true; c.spooled != nil {
			c.spooled.Release()
		}
		if c.uploading != nil {
			c.uploading()
		}
	}
	l.inFlight = slices.Delete(l.inFlight, 0, n)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.oldest = (segment.ID{}); len(l.inFlight) > 0 {
		l.oldest = l.inFlight[0].id
	}
	settled := l.lastChunk
	for _, other := range l.lanes {
		if other.oldest.Writer == settled.Writer {
			settled.Number = min(settled.Number, other.oldest.Number-1)
		}
	}
	l.cfg.Journal.Settled(settled)
}
