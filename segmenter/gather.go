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
	// A chunk with this many bytes is full, and is uploaded without waiting for a token.
	fullChunkBytes = 8 << 20
	// putBurst is how many chunks that are not full may be uploaded at once after a quiet spell.
	putBurst = 4
)

// A chunk is on its way to the spools or the bucket, and then to its commit. writes[i] is at positions[i] in data.
type chunk struct {
	id        segment.ID // The chunk's name. If it is uploaded and not spooled, this names its segment too.
	writes    []*write
	positions []int64
	data      []byte

	// Only the lane's goroutine changes the fields below.
	copies       int
	spooled      *spool.Appended    // Set while it is durable in an open segment.
	toBucket     bool               // Its last append was to the bucket, and not to the spools.
	stored       bool               // It is durable in the bucket.
	uploading    context.CancelFunc // Set while its PUT is being tried.
	cannotCommit bool               // None of its writes may still commit.
	removed      bool               // It has left the lane.
}

func (c *chunk) durable() bool { return c.stored || c.spooled != nil }

func (c *chunk) needsStorage() bool { return !c.durable() && !c.cannotCommit && !c.removed }

// These are the metrics' labels for where a chunk is durable.
const inSpools, inBucket = "spools", "bucket"

func (c *chunk) where() string {
	if c.spooled != nil && !c.toBucket {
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

// enqueue adds writes to the lane's queue. The caller holds the segmenter's lock.
func (l *lane) enqueue(writes ...*write) {
	wake := len(l.queue) == 0
	l.queue = append(l.queue, writes...)
	for _, w := range writes {
		l.queuedBytes += w.Length
		wake = l.refill.note(w) || wake
	}
	if wake || l.queuedBytes >= fullChunkBytes {
		notify(l.queued)
	}
}

func (l *lane) backlog() (waiting, full bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) > 0, l.queuedBytes >= fullChunkBytes
}

// cut makes a chunk of the oldest queued writes and puts it in flight. It returns nil if all of them were withdrawn.
func (l *lane) cut() *chunk {
	c := l.dequeue()
	if c == nil {
		return nil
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
	l.streak.note(len(c.data), time.Now())
	return c
}

func (l *lane) dequeue() *chunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	var live []*write
	var n int
	var bytes int64
	for now := time.Now(); n < len(l.queue) && bytes < fullChunkBytes; n++ {
		w := l.queue[n]
		bytes += w.Length
		if w.withdrawn(now) {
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
	l.lastChunk = l.cfg.Writer.NextSegment()
	l.oldest = cmp.Or(l.oldest, l.lastChunk)
	return &chunk{id: l.lastChunk, writes: live}
}
