package reader

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
)

// extentOverhead is how many bytes an extent counts against its cache's limit for itself and for each slice, besides its data.
const extentOverhead = 256

var errNotLoaded = errors.New("it has not been loaded yet")

// An extent is a range of a segment that one GET loads, however many readers want it. It serves any slice that lies in it.
// It waits in its cache's line until there is room for it, is then loaded, and stays until the room is needed.
type extent struct {
	segment.Range
	spooled bool
	slices  []ledger.Slice // The slices that it was made for, by position. If nil, it holds whole chunks.
	cache   *cache

	// These fields need the cache's lock.
	ticket    int64         // Its number in the line.
	element   *list.Element // Its element of cache.order, from when it gets room until it is removed.
	removed   bool          // No further reader can find it.
	charged   int64         // What it counts against the cache's limit, until it is removed and has no users.
	users     int           // Counts the pieces that refer to it, its loader, and calls of Share.
	lastUsed  time.Time
	loadTime  time.Duration
	bookmarks map[bookmark]bool
	readAhead bool // It was read ahead, and nobody has asked for it yet.
	served    bool // A response has had some of it, or it came into the cache without a load.

	admitted chan struct{} // Closed once it has left the line.
	loaded   chan struct{} // Closed once data and err are set.
	data     []byte
	verified bool // Its chunks, or the slices that it was made for, are known to be good.
	err      error
}

func (c *cache) newExtent(r segment.Range, spooled bool) *extent {
	return &extent{Range: r, spooled: spooled, cache: c, admitted: make(chan struct{}), loaded: make(chan struct{})}
}

func (e *extent) cost() int64 { return e.Length + extentOverhead*int64(1+len(e.slices)) }

// appendBatches appends the batches of a slice to dst. data is the extent's bytes.
func (e *extent) appendBatches(dst []ledger.LogBatch, data []byte, s *ledger.Slice, verified bool) ([]ledger.LogBatch, error) {
	from := s.Position - e.Position
	if from < 0 || s.Length < 0 || from+s.Length > int64(len(data)) {
		return nil, fmt.Errorf("%w: the slice at position %d lies outside it", segment.ErrCorrupt, s.Position)
	}
	return s.AppendUnstamped(dst, data[from:from+s.Length], verified)
}

// checkSlices verifies the slices that the extent was made for.
func (e *extent) checkSlices(data []byte) (err error) {
	var batches []ledger.LogBatch
	for i := 0; i < len(e.slices) && err == nil; i++ {
		batches, err = e.appendBatches(batches[:0], data, &e.slices[i], false)
	}
	return err
}

// vouchesFor reports whether a slice of the loaded extent needs no checking. One that lies in a hole between the slices that the
// extent was made for has not been checked.
func (e *extent) vouchesFor(s *ledger.Slice) bool {
	if !e.verified || e.slices == nil {
		return e.verified
	}
	i := sort.Search(len(e.slices), func(i int) bool { return e.slices[i].Position >= s.Position })
	return i < len(e.slices) && e.slices[i].Position == s.Position && e.slices[i].Length == s.Length
}

// inLine reports whether the extent still waits for room.
func (e *extent) inLine() bool {
	select {
	case <-e.admitted:
		return false
	default:
		return true
	}
}

// await returns once the extent is loaded or ctx ends. An extent that is already loaded counts even if ctx has ended.
func (e *extent) await(ctx context.Context) error {
	select {
	case <-e.loaded:
	case <-ctx.Done():
	}
	select {
	case <-e.loaded:
		return e.err
	default:
		return fmt.Errorf("%w: %w", errNotLoaded, ctx.Err())
	}
}

// awaitReporting is await for a caller that times out unless it hears of progress. It reports progress for as long as any load of
// the cache is receiving bytes.
func (e *extent) awaitReporting(ctx context.Context) error {
	for {
		select {
		case <-e.loaded:
			return e.err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(sharerTimeout / 4):
			if e.cache.isMoving() {
				progress.Report(ctx)
			}
		}
	}
}

// refuse fails an extent that will never be loaded, and wakes those who wait for it.
func (e *extent) refuse(err error) {
	e.err, e.removed = err, true
	close(e.admitted)
	close(e.loaded)
}

// discard drops an extent from its cache, so that the next reader loads it afresh. The caller must be a user of the extent.
func (e *extent) discard() {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	e.cache.remove(e)
}
