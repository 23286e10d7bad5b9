// Package sink stores batches of another cluster in mirrored topics, at the offsets that they have there.
//
// A mirror runs one Writer. It opens a Cursor for each partition, and then repeats three steps: it asks the cursor for its position,
// fetches from there, and adds the answer. Adding moves the cursor at once, so the next fetch overlaps the upload and the commit.
// A failure ends the cursor, and a new one starts from what was committed. Nothing is ever stored twice or at another offset.
//
// Its API may change.
package sink

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
)

const (
	// A segment is full at a sixth of MaxBytes, so that four can be on their way to the bucket while one commits and one is gathered.
	segmentsInMemory = 6
	uploadsAtOnce    = 4
	foldInterval     = time.Second
)

// Config says where a Writer stores. Store and Bucket are required, and come from cluster.Connect.
type Config struct {
	// Store must be followed, by its method Follow, while the Writer runs.
	Store  *metadata.Store
	Bucket bucket.Bucket
	// MaxBytes bounds the batches that were added and are not yet committed. Reaching it makes Add wait. The default is 96 MiB.
	MaxBytes int64
	// FlushInterval is the least time between segments that are not full. The default is 250 ms.
	FlushInterval time.Duration
	Logger        *slog.Logger
}

// A Writer gathers the batches of many partitions into segments, uploads several of those at a time, and commits them in order.
// It is safe for concurrent use, but only one call of Add may run for each cursor.
type Writer struct {
	cfg  Config
	room *semaphore.Weighted
	wake chan struct{}

	mu      sync.Mutex
	waiting []*load // Oldest first. Only the last takes more pieces.
	newest  *load
}

// NewWriter returns a Writer that is not yet running.
func NewWriter(cfg Config) *Writer {
	cfg.MaxBytes, cfg.FlushInterval = cmp.Or(cfg.MaxBytes, 96<<20), cmp.Or(cfg.FlushInterval, 250*time.Millisecond)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return &Writer{cfg: cfg, room: semaphore.NewWeighted(cfg.MaxBytes), wake: make(chan struct{}, 1)}
}

// Add takes the answer to a fetch from the cursor's position, and moves the cursor past it. It waits for room, and not for the commit.
// It fails with the error that has ended the cursor, or with that of ctx.
func (w *Writer) Add(ctx context.Context, c *Cursor, f Fetched) error {
	w.mu.Lock()
	at, start, err := c.at, c.start, c.err
	w.mu.Unlock()
	if err != nil || len(f.Records) == 0 && f.Start <= start {
		return err
	}
	p, err := cut(at, start, f)
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		c.fail(err)
		return c.err
	}
	if p.to == at && p.Start == start {
		return nil
	}
	held := min(int64(len(f.Records)), w.cfg.MaxBytes)
	if err := w.room.Acquire(ctx, held); err != nil {
		return err
	}
	p.cursor, p.Partition = c, c.partition()
	p.MarkerLife = cmp.Or(w.cfg.Store.Topics.ByID(c.Topic.ID), c.Topic).Settings.DeleteRetentionMs

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 || w.full(w.newest) {
		w.newest = newLoad()
		w.waiting = append(w.waiting, w.newest)
	}
	c.at, c.start = p.to, p.Start
	w.newest.add(p, held)
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return nil
}

func (w *Writer) full(l *load) bool { return l.held >= w.cfg.MaxBytes/segmentsInMemory }

// Flush waits until all that was added before the call is committed, or has ended its cursor.
func (w *Writer) Flush(ctx context.Context) error {
	w.mu.Lock()
	newest := w.newest
	w.mu.Unlock()
	if newest == nil {
		return nil
	}
	select {
	case <-newest.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run uploads and commits until ctx ends. What is not committed by then is dropped, and is fetched again by the next mirror.
func (w *Writer) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	uploading := make(chan *load, uploadsAtOnce-1)
	defer close(uploading)
	wg.Go(func() { w.keepFolding(ctx) })
	wg.Go(func() {
		for l := range uploading {
			w.commit(ctx, l)
		}
	})
	for due := time.Now(); ; due = time.Now().Add(w.cfg.FlushInterval) {
		l := w.next(ctx, due)
		if l == nil {
			return nil
		}
		id := w.cfg.Store.Segments.NextSegment()
		wg.Go(func() {
			var err error
			if parts := l.encode(id); len(parts) > 0 {
				err = w.cfg.Bucket.PutParts(ctx, id.Key(), parts)
			}
			l.uploaded <- err
		})
		uploading <- l
	}
}

// next takes the oldest load, once it is full or the time is due. It returns nil when ctx ends.
func (w *Writer) next(ctx context.Context, due time.Time) *load {
	for timer := time.After(time.Until(due)); ctx.Err() == nil; {
		w.mu.Lock()
		if len(w.waiting) > 0 && (timer == nil || w.full(w.waiting[0])) {
			defer w.mu.Unlock()
			l := w.waiting[0]
			w.waiting = w.waiting[1:]
			return l
		}
		w.mu.Unlock()
		select {
		case <-timer:
			timer = nil
		case <-w.wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// commit waits for a load's upload, commits it, and tells its cursors. A crash between the PUT and the commit leaves only an orphan.
func (w *Writer) commit(ctx context.Context, l *load) {
	var outcomes []ledger.Outcome
	err := <-l.uploaded
	if err == nil {
		outcomes, err = w.cfg.Store.Commits.Mirror(ctx, l.segment)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, p := range l.pieces {
		p.cursor.pending--
		p.cursor.fail(err)
		if err == nil {
			p.cursor.fail(refusals[outcomes[i]])
		}
	}
	w.room.Release(l.held)
	close(l.done)
}

// keepFolding folds the journals that are overdue, so that a mirror can go on while no gateway is running.
func (w *Writer) keepFolding(ctx context.Context) {
	for failing := false; pause.For(ctx, foldInterval); {
		err := w.cfg.Store.Index.FoldDue(ctx, func(ledger.Shard) bool { return false })
		if err != nil && !failing && ctx.Err() == nil {
			w.cfg.Logger.Warn("cannot fold the journal", "err", err)
		}
		failing = err != nil
	}
}
