package segmenter

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	// A chunk with this many bytes is worth a PUT whatever the pace.
	fullChunkBytes = 8 << 20
	// putBurst is how many chunks may leave at once after a quiet spell.
	putBurst = 4
	// With this many chunks uploading or waiting to commit, batches gather into larger ones.
	maxChunksInFlight = 16
)

// A chunk is on its way to the bucket and then to its commit. writes[i] is Batches[i].
type chunk struct {
	ledger.Chunk
	writes []*write
	data   []byte

	uploaded chan struct{}
	err      error // The upload's, once uploaded is closed.
}

// gather cuts the queue into chunks, and starts their uploads.
func (s *Segmenter) gather(ctx context.Context, lane chan<- *chunk) {
	var uploads sync.WaitGroup
	defer uploads.Wait()
	tokens := rate.NewLimiter(rate.Every(s.cfg.FlushInterval), putBurst)
	for s.awaitFlush(ctx, tokens) {
		c := s.cut()
		if c == nil {
			continue
		}
		// The PUT precedes the commit: a crash between them leaves an orphan, never an offset that points at nothing.
		uploads.Go(func() { s.upload(ctx, c) })
		select {
		case lane <- c:
		case <-ctx.Done():
		}
	}
}

// upload holds a chunk through an outage of the bucket for as long as any of its writes may still commit.
func (s *Segmenter) upload(ctx context.Context, c *chunk) {
	defer close(c.uploaded)
	defer s.buffer.observe(c.Bytes, time.Now())
	for {
		if c.err = s.cfg.Bucket.Put(ctx, c.Segment.Key(), c.data); c.err == nil {
			s.cfg.Uploaded(c.Segment, c.data)
			return
		}
		if !s.worthRetrying(ctx, []*chunk{c}) {
			return
		}
	}
}

// awaitFlush returns true once there is something to send and a token for it, or a full chunk, which needs none.
func (s *Segmenter) awaitFlush(ctx context.Context, tokens *rate.Limiter) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		waiting, full := len(s.queue) > 0, s.queuedBytes >= fullChunkBytes
		s.mu.Unlock()
		if full || waiting && tokens.Allow() {
			return true
		}
		var token <-chan time.Time
		if waiting {
			token = time.After(time.Duration((1-tokens.Tokens())*float64(s.cfg.FlushInterval)) + time.Microsecond)
		}
		select {
		case <-token:
		case <-s.queued:
		case <-ctx.Done():
		}
	}
	return false
}

// cut makes a chunk of the oldest parcels. It returns nil if none of their writes may still commit.
func (s *Segmenter) cut() *chunk {
	parcels, writes := s.dequeue()
	defer func() {
		for _, p := range parcels {
			p.release()
		}
	}()
	if len(writes) == 0 {
		return nil
	}

	slices.SortStableFunc(writes, func(a, b *write) int { return cmp.Compare(a.Partition.ID, b.Partition.ID) })
	parts := make([]segment.Part, len(writes))
	for i, w := range writes {
		parts[i] = segment.Part{Partition: int64(w.Partition.ID), Batch: w.data}
		w.data = nil
	}
	id := s.cfg.Journal.NextSegment()
	data, positions := segment.EncodeChunk(id, parts)
	c := &chunk{
		Chunk:  ledger.Chunk{Segment: id, Bytes: int64(len(data)), Batches: make([]ledger.Batch, len(writes))},
		writes: writes, data: data, uploaded: make(chan struct{}),
	}
	for i, w := range writes {
		c.Batches[i] = w.Batch
		c.Batches[i].Position = positions[i]
	}
	return c
}

func (s *Segmenter) dequeue() (parcels []parcel, live []*write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var n int
	var bytes int64
	for ; n < len(s.queue) && bytes < fullChunkBytes; n++ {
		bytes += s.queue[n].bytes
	}
	parcels = slices.Clone(s.queue[:n])
	s.queue, s.queuedBytes = slices.Delete(s.queue, 0, n), s.queuedBytes-bytes

	now := time.Now()
	for _, p := range parcels {
		for _, w := range p.writes {
			if w.withdrawn(now) {
				s.finish(w, Result{Err: ErrUnavailable})
			} else {
				live = append(live, w)
			}
		}
	}
	return parcels, live
}
