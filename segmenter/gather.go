package segmenter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/segmenter/spool"
)

const (
	// A chunk with this many bytes is worth a PUT whatever the pace.
	fullChunkBytes = 8 << 20
	// putBurst is how many chunks may leave at once after a quiet spell.
	putBurst = 4
)

// A chunk is on its way to the spools or the bucket, and then to its commit. writes[i] is at positions[i] in data.
type chunk struct {
	id        segment.ID // Its name, and its segment's if it goes to the bucket alone.
	writes    []*write
	positions []int64
	data      []byte

	// Only its lane's goroutine changes these.
	copies       int
	spooled      *spool.Appended    // Set while it is durable on the spools.
	stored       bool               // It is durable in the bucket.
	uploading    context.CancelFunc // Set while that is being tried.
	cannotCommit bool               // None of its writes may still commit.
	removed      bool               // It has left the lane.
}

func (c *chunk) durable() bool { return c.stored || c.spooled != nil }

func (c *chunk) needsStorage() bool { return !c.durable() && !c.cannotCommit && !c.removed }

// Where a chunk can be durable, as a metric's label.
const inSpools, inBucket = "spools", "bucket"

func (c *chunk) where() string {
	if c.spooled != nil {
		return inSpools
	}
	return inBucket
}

// commitsWith reports whether a durable chunk can share a transaction with the next.
func (c *chunk) commitsWith(next *chunk) bool {
	return c.stored && next.stored || c.spooled != nil && next.spooled != nil && c.spooled.Segment == next.spooled.Segment
}

func (c *chunk) describe() ledger.Chunk {
	described := ledger.Chunk{Segment: c.id, Spooled: c.spooled != nil, Batches: make([]ledger.Batch, len(c.writes))}
	var start int64
	if c.spooled != nil {
		described.Segment, start = c.spooled.Segment, c.spooled.Position
	}
	described.Bytes = start + int64(len(c.data))
	for i, w := range c.writes {
		described.Batches[i] = w.Batch
		described.Batches[i].Position = start + c.positions[i]
	}
	return described
}

// enqueue needs the segmenter's lock.
func (l *lane) enqueue(writes ...*write) {
	first := len(l.queue) == 0
	l.queue = append(l.queue, writes...)
	for _, w := range writes {
		l.queuedBytes += w.Length
	}
	if first || l.queuedBytes >= fullChunkBytes {
		notify(l.queued)
	}
}

func (l *lane) backlog() (waiting, full bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) > 0, l.queuedBytes >= fullChunkBytes
}

// cut adds a chunk of the oldest writes to the lane, unless none of them may still commit.
func (l *lane) cut() {
	c := l.dequeue()
	if c == nil {
		return
	}
	l.timeStage(gathering, c.writes[0].pending.submitted)
	slices.SortStableFunc(c.writes, func(a, b *write) int { return cmp.Compare(a.Partition.ID, b.Partition.ID) })
	parts := make([]segment.Part, len(c.writes))
	for i, w := range c.writes {
		parts[i], c.copies = segment.Part{Partition: int64(w.Partition.ID), Batch: w.data}, max(c.copies, w.copies)
	}
	c.data, c.positions = segment.EncodeChunk(c.id, parts)
	for _, w := range c.writes {
		w.data = nil
		w.giveBack()
	}
	l.inFlight = append(l.inFlight, c)
}

func (l *lane) dequeue() *chunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	var live []*write
	var n int
	var bytes int64
	for now := time.Now(); n < len(l.queue) && bytes < fullChunkBytes; n++ {
		w := l.queue[n]
		if bytes += w.Length; w.withdrawn(now) {
			w.giveBack()
			l.finish(w, Result{Err: ErrUnavailable})
		} else {
			live = append(live, w)
		}
	}
	l.queue, l.queuedBytes = slices.Delete(l.queue, 0, n), l.queuedBytes-bytes
	if len(live) == 0 {
		return nil
	}
	l.lastChunk = l.cfg.Journal.NextSegment()
	l.oldest = cmp.Or(l.oldest, l.lastChunk)
	return &chunk{id: l.lastChunk, writes: live}
}
