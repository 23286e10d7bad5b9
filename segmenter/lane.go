package segmenter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/segmenter/spool"
)

const (
	// A lane with this many chunks in flight cuts no more, so waiting batches gather into larger chunks.
	maxChunksInFlight = 16
	minCopies         = 2
)

// A lane commits its chunks in the order in which it gathered them, wherever and whenever each became durable. One goroutine
// makes all of a lane's decisions. Calls that can block run in other goroutines (see start).
type lane struct {
	*Segmenter
	spools Spools // Nil but on the quorum lane.
	tokens *rate.Limiter
	buffer buffer
	queued chan struct{}
	ended  chan func() // Carries a function for each call that has ended. The lane's goroutine runs it to apply the outcome.

	mayAppendToBucket bool

	// The segmenter's lock guards these four fields.
	queue       []*write
	queuedBytes int64
	oldest      segment.ID // The oldest chunk in flight, or zero if there is none.
	refill      refill

	// Only the lane's goroutine uses the rest.
	inFlight     []*chunk
	running      int
	appending    *chunk
	committing   bool
	streak       streak
	failedAppend bool
	reseals      int       // Counts the calls of unspool. An append that began before the last one is void.
	lastFull     time.Time // When a full chunk last left for the bucket.
}

func (l *lane) run(ctx context.Context) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		if wait := l.advance(ctx); wait > 0 {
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

// advance starts whatever can start now. It returns how soon to call it again if nothing else happens first, or 0 if there is no need.
func (l *lane) advance(ctx context.Context) (again time.Duration) {
	beforeCut, beforeCommit := l.pauses()
	if beforeCommit == 0 {
		l.commitNext(ctx)
	}
	if beforeCut == 0 {
		again = l.makeDurable(ctx)
	}
	return cmp.Or(beforeCommit, again)
}

// start runs work in a new goroutine. The function that work returns is then run by the lane's goroutine.
func (l *lane) start(work func() (apply func())) {
	l.running++
	go func() { l.ended <- work() }()
}

// makeDurable starts the appends or uploads that can start now. It returns how soon to call it again if nothing else happens
// first, or 0 if there is no need.
func (l *lane) makeDurable(ctx context.Context) (again time.Duration) {
	if l.spools == nil {
		return l.uploadAll(ctx)
	}
	if available := l.spools.Copies(); available >= minCopies {
		l.spoolNext(ctx, available)
		return 0
	}
	again = l.uploadAll(ctx)
	if len(l.inFlight) > 0 && (again == 0 || again > retryPause) {
		return retryPause // The spools may return before a PUT does.
	}
	return again
}

// spoolNext appends the oldest chunk that is not durable, even if that chunk's PUT is under way. One append runs at a time.
// So batches that arrive meanwhile share the next append's fsync, and chunks lie in a segment in the order of their commits.
func (l *lane) spoolNext(ctx context.Context, available int) {
	if l.appending != nil {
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
	l.append(ctx, c, false)
}

// append starts to append a chunk to the spools, or to the bucket.
func (l *lane) append(ctx context.Context, c *chunk, toBucket bool) {
	var pause time.Duration
	// The first failure is retried at once, on other holders. A second in a row may mean that Postgres is down, so the lane pauses.
	if l.failedAppend && !toBucket {
		pause = retryPause
	}
	l.appending, c.toBucket = c, toBucket
	copies, reseals := c.copies, l.reseals
	l.start(func() func() {
		began := time.Now()
		spooled, err := l.appendTo(ctx, c.data, copies, toBucket)
		l.buffer.observe(int64(len(c.data)), began, err)
		cannotCommit := err != nil && !l.worthRetrying(ctx, pause, c)
		return func() {
			l.appending, l.failedAppend = nil, err != nil
			switch {
			case err != nil:
				c.cannotCommit, l.streak = c.cannotCommit || cannotCommit, streak{}
			case spooled.Segment.Writer != c.id.Writer:
				// This process has taken a new writer id since the chunk was cut. A segment that holds another writer's
				// chunk fails its checks, so nothing may be committed to it from this chunk on.
				spooled.Retire()
				spooled.Release()
				c.cannotCommit = true
			case reseals != l.reseals:
				spooled.Retire() // See unspool.
				spooled.Release()
			case !c.needsStorage():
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

func (l *lane) appendTo(ctx context.Context, data []byte, copies int, toBucket bool) (spool.Appended, error) {
	if !toBucket {
		defer l.timeStage(inSpools, time.Now())
		return l.spools.Append(ctx, data, copies)
	}
	defer l.timeStage(inBucket, time.Now())
	appended, err := l.cfg.AppendToBucket(ctx, data)
	if err != nil {
		l.warn(ctx, "cannot append to a segment in the bucket", err)
	}
	return appended, err
}

// withdrawBeyond fails the chunk's writes that need more spools than are available. When their clients send them again, they
// take the object lane.
func (l *lane) withdrawBeyond(c *chunk, available int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.copies = available
	for _, w := range c.writes {
		w.stream.failed = w.stream.failed || w.copies > available
	}
}

// uploadAll cuts chunks, and starts a PUT for every chunk that is not durable. A chunk that is not full needs a token. If it
// has to wait for one, uploadAll returns how long.
//
// During a streak, a new chunk is appended to the bucket instead, and needs no token. It gets one try, and a PUT if that fails.
func (l *lane) uploadAll(ctx context.Context) (again time.Duration) {
	for {
		for _, c := range l.inFlight {
			if c.needsStorage() && c.uploading == nil && (c != l.appending || !c.toBucket) {
				l.upload(ctx, c)
			}
		}
		waiting, full := l.backlog()
		if !waiting || len(l.inFlight) >= maxChunksInFlight {
			return 0
		}
		switch {
		case full:
			l.lastFull = time.Now()
		case l.appending != nil && l.appending.toBucket:
			return 0 // The batches that arrive meanwhile share the next fsync.
		case !l.canAppendToBucket():
			if wait := l.takeToken(); wait > 0 {
				return wait
			}
		}
		if c := l.cut(); c != nil && l.canAppendToBucket() {
			l.append(ctx, c, true)
		}
	}
}

func (l *lane) canAppendToBucket() bool {
	return l.mayAppendToBucket && l.appending == nil && l.streak.chunks >= cmp.Or(l.cfg.Streak, defaultStreak)
}

// takeToken returns 0 if a chunk that is not full may be uploaded now, and otherwise how soon to ask again. It gives no
// token for a flush interval after a full chunk: while full chunks keep coming, a token would only spend a PUT on the few
// batches between them.
func (l *lane) takeToken() time.Duration {
	if wait := l.cfg.FlushInterval - time.Since(l.lastFull); wait > 0 {
		return wait
	}
	if l.tokens.Allow() {
		return 0
	}
	return max(0, time.Duration((1-l.tokens.Tokens())*float64(l.cfg.FlushInterval))) + time.Microsecond
}

// upload starts a chunk's PUT, and retries it for as long as any of the chunk's writes may still commit. The PUT precedes
// the commit: a crash between them leaves an orphan, never an offset that points at nothing.
func (l *lane) upload(ctx context.Context, c *chunk) {
	ctx, cancel := context.WithCancel(ctx)
	c.uploading = cancel
	l.start(func() func() {
		defer cancel()
		began := time.Now()
		defer l.timeStage(inBucket, began)
		err := l.cfg.Bucket.Put(ctx, c.id.Key(), c.data)
		for err != nil && l.worthRetrying(ctx, retryPause, c) {
			err = l.cfg.Bucket.Put(ctx, c.id.Key(), c.data)
		}
		l.buffer.observe(int64(len(c.data)), began, err)
		cannotCommit := err != nil && ctx.Err() == nil
		if cannotCommit {
			l.warn(ctx, "cannot upload a segment", err)
		}
		return func() {
			c.uploading, c.cannotCommit = nil, c.cannotCommit || cannotCommit
			if err == nil && c.needsStorage() {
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
			l.committing = false
			if done {
				l.remove(n)
				return
			}
			l.unspool()
		}
	})
}

// unspool forgets where the lane's chunks were appended, so that all are appended again, in order. That includes chunks in a
// later segment than the one that was sealed, which would otherwise lie before their predecessors.
//
// Their segments are retired. If a predecessor were committed behind such a copy, a salvage would take the copy for committed too.
func (l *lane) unspool() {
	l.reseals++
	for _, c := range l.inFlight {
		if c.spooled != nil {
			c.spooled.Retire()
			c.spooled.Release()
			c.spooled = nil
		}
	}
}

// remove takes the oldest n chunks out of the lane, and tells the journal up to which chunk all lanes are done.
func (l *lane) remove(n int) {
	for _, c := range l.inFlight[:n] {
		c.removed = true
		if c.spooled != nil {
			c.spooled.Release()
		}
		if c.uploading != nil {
			c.uploading()
		}
	}
	l.inFlight = slices.Delete(l.inFlight, 0, n)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.oldest = segment.ID{}
	if len(l.inFlight) > 0 {
		l.oldest = l.inFlight[0].id
	}
	through := l.lastChunk
	for _, other := range l.lanes {
		if other.oldest.Writer == through.Writer {
			through.Number = min(through.Number, other.oldest.Number-1)
		}
	}
	l.cfg.Writer.DoneThrough(through)
}
