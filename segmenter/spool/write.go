package spool

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

const (
	fullSegmentBytes = 8 << 20
	// A segment takes chunks for the flush interval, but for at least minSpan. No producer waits for its upload, so a
	// shorter span would gain nothing.
	minSpan = 250 * time.Millisecond
	// While uploads are behind, a segment takes chunks for longSpan, so that the backlog has fewer segments.
	longSpan = 4 * time.Second
	// The next segment is opened ahead of need, and given up if it is still unused after spareLife. Together, spareLife and
	// longSpan are less than overdue, so holders do not seal a segment that is still in use.
	spareLife = 4 * time.Second
)

// ErrTooFew means that there are not enough spools for a chunk.
var ErrTooFew = errors.New("too few spools")

// Appended says where Append has put a chunk.
type Appended struct {
	Segment  segment.ID
	Position int64

	// Release says that the chunk is committed, or never will be at this position. The writer seals the segment only after
	// all of its chunks are released.
	Release func()
	// Retire stops further appends to the segment, for example because a commit found it sealed.
	Retire func()
}

type writer struct {
	lives chan func(context.Context) // Carries a function for each new segment, which Run runs for as long as the segment is open.

	current, spare *open // Only Append uses these.

	mu     sync.Mutex
	active map[segment.ID]bool // The segments that may still get commits. Any other segment of this process can be sealed.
}

// An open segment is one that this process may commit to.
type open struct {
	id      segment.ID
	holders []holder
	growing bool // It has no holders. See AppendToBucket.
	length  int64
	parts   [][]byte // What was appended to the spools.
	needed  int      // The most copies that a chunk in it needed.

	ready, begun chan struct{} // ready is closed once err is set, and begun when the segment gets its first chunk.
	err          error

	mu      sync.Mutex
	retired chan struct{}
	chunks  sync.WaitGroup
}

func (o *open) retire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !closed(o.retired) {
		close(o.retired)
	}
}

// admit counts one more chunk, unless the segment is retired.
func (o *open) admit() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if closed(o.retired) {
		return false
	}
	o.chunks.Add(1)
	return true
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Append returns once a chunk is durable on the given number of spools. Calls must not overlap, and the caller must Release
// the result. If a holder fails, the segment is retired and the holder is shunned, so the next call uses other spools.
// The caller must not change the chunk afterwards, since it may be uploaded from memory.
func (q *Quorum) Append(ctx context.Context, chunk []byte, copies int) (Appended, error) {
	o, err := q.segmentFor(ctx, copies)
	if err != nil {
		return Appended{}, err
	}
	appended := Appended{Segment: o.id, Position: o.length, Release: o.chunks.Done, Retire: o.retire}
	if err := q.appendToAll(ctx, o, chunk); err != nil {
		o.retire()
		appended.Release()
		return Appended{}, err
	}
	o.needed = max(o.needed, copies)
	if o.length >= fullSegmentBytes {
		o.retire()
	}
	return appended, nil
}

// segmentFor returns an open segment with enough holders, and has already counted the caller's chunk in it.
func (q *Quorum) segmentFor(ctx context.Context, copies int) (*open, error) {
	w := &q.writer
	suits := func(o *open) bool {
		if o == nil {
			return false
		}
		if o.id.Writer != q.cfg.Store.Writer() || o.growing != (copies == 0) ||
			len(o.holders) < copies || len(q.usable(idsOf(o.holders))) < len(o.holders) {
			o.retire()
		}
		return o.admit()
	}
	if suits(w.current) {
		return w.current, nil
	}
	// The next segment gets as many holders as the last one needed. Otherwise, with topics that need different numbers of
	// copies, segments would keep being retired for having too few holders.
	wanted := copies
	if w.current != nil && copies > 0 {
		wanted = max(copies, w.current.needed)
	}
	next := w.spare
	w.current, w.spare = nil, nil
	if !suits(next) {
		next = q.begin(ctx, wanted)
		if q.Copies() < copies || !suits(next) {
			next.retire()
			return nil, ErrTooFew
		}
	}
	select {
	case <-next.ready:
	case <-ctx.Done():
		next.chunks.Done()
		return nil, ctx.Err()
	}
	if next.err != nil {
		next.chunks.Done()
		return nil, next.err
	}
	close(next.begun)
	w.current, w.spare = next, q.begin(ctx, wanted)
	return next, nil
}

// begin chooses holders for a new segment, and starts to open it in the background. If there are too few spools, the segment
// that it returns is already retired.
func (q *Quorum) begin(ctx context.Context, copies int) *open {
	o := &open{
		id: q.cfg.Store.NextSegment(), holders: q.choose(nil, copies), growing: copies == 0,
		ready: make(chan struct{}), begun: make(chan struct{}), retired: make(chan struct{}),
	}
	if !o.growing && (len(o.holders) < 2 || q.Copies() < len(o.holders)) {
		o.retire()
		return o
	}
	select {
	case q.writer.lives <- func(ctx context.Context) { q.live(ctx, o) }:
	case <-ctx.Done():
	}
	return o
}

// live opens a segment, and hands it to the keeper once its time is up and its chunks are released.
func (q *Quorum) live(ctx context.Context, o *open) {
	q.writer.setActive(o.id, true)
	if o.err = q.register(ctx, o); o.err != nil {
		o.retire()
	}
	close(o.ready)
	await := func(d time.Duration, also <-chan struct{}) {
		select {
		case <-also:
		case <-o.retired:
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	await(spareLife, o.begun)
	if closed(o.begun) {
		began := time.Now()
		await(max(q.cfg.FlushInterval, minSpan), nil)
		for q.keeper.behind.Load() && time.Since(began) < longSpan-minSpan && !closed(o.retired) && ctx.Err() == nil {
			await(minSpan, nil)
		}
	}
	o.retire()
	o.chunks.Wait()
	q.keeper.offer(o.id, o.parts)
	o.parts = nil // The writer keeps o until its next append.
	q.writer.setActive(o.id, false)
	if o.growing {
		q.finishGrowing(ctx, o.id)
		return
	}
	notify(q.keeper.wake)
}

func (q *Quorum) register(ctx context.Context, o *open) error {
	err := q.cfg.Store.OpenSegment(ctx, o.id, idsOf(o.holders))
	if unwilling, ok := errors.AsType[*segments.UnwillingError](err); ok {
		q.suspect(o.holders[slices.Index(idsOf(o.holders), unwilling.Spool)])
	}
	if err != nil {
		return err
	}
	return q.appendToAll(ctx, o, segment.Opening(o.id))
}

func (q *Quorum) appendToAll(ctx context.Context, o *open, data []byte) error {
	r := segment.Range{Segment: o.id, Position: o.length, Length: int64(len(data))}
	o.length = r.End()
	if o.growing {
		return q.cfg.Appender.Append(ctx, o.id.Key(), r.Position, data)
	}
	o.parts = append(o.parts, data)
	// A slow holder is normally given up at a fixed timeout, so that the chunk goes to another spool or to the
	// bucket. But if uploads are behind and there is no other spool, neither would be faster. The append then
	// waits for as long as its bytes move.
	appendCtx := ctx
	if !q.keeper.behind.Load() || q.Copies() > len(o.holders) {
		var cancel context.CancelFunc
		appendCtx, cancel = context.WithTimeout(ctx, timeoutFor(r.Length))
		defer cancel()
	}
	var g errgroup.Group
	for _, h := range o.holders {
		g.Go(func() error {
			_, err := within(appendCtx, timeoutFor(r.Length), func(ctx context.Context) (any, error) {
				return nil, h.Append(ctx, r, bytes.NewReader(data))
			})
			// A healthy holder also refuses an append if another gateway has sealed the segment. Shunning it does little
			// harm, because it passes its first probe.
			if err != nil {
				q.suspect(h)
				q.fail(ctx, appending, "a spool cannot take writes; others take its place", "spool", h.id, "err", err)
			}
			return err
		})
	}
	return g.Wait()
}

func (w *writer) setActive(id segment.ID, active bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if active {
		w.active[id] = true
	} else {
		delete(w.active, id)
	}
}

func (w *writer) isActive(id segment.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.active[id]
}
