package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

const (
	// A fetch's first query locates only a few partitions, since merged slices of those are enough to spend its budget.
	firstLookups    = 128
	lookupsPerQuery = 512

	// One fetch locates no more than so many partitions and slices in the index.
	maxLookupsPerFetch = 8192
	maxSlicesPerFetch  = 128 << 10
	// The fetches that are being answered share maxHeldSlices. However many they are, each may locate minSlicesPerFetch, and
	// minSlicesPerWant for each of its partitions.
	maxHeldSlices     = 2 * maxSlicesPerFetch
	minSlicesPerFetch = 2048
	minSlicesPerWant  = 2
	// A kept run lacks what was written since, so it gives shorter answers. That pays only if looking up all of a fetch's wants is costly.
	minWantsToKeep = 128
	// maxKeptSlices bounds the locations that are kept for later fetches, which then take 22 MiB.
	maxKeptSlices = maxSlicesPerFetch * 3 / 2
)

var errNotIndexed = errors.New("not in the index")

// locate returns a run of slices for each want that order lists, or for enough of them to spend the budget. The runs must not be
// changed. If it cannot locate a want's slices, it sets the error of that want's result. held is how many slices it has read
// from the index, which count against r.held until the caller gives them back.
func (r *Reader) locate(
	ctx context.Context, f Fetch, order []int, logs []journal.LogState, results []Result, budget int64,
) (runs [][]ledger.Slice, held int) {
	runs = make([][]ledger.Slice, len(f.Wants))
	var folded int
	var missing []int
	var unmerged bool // A sweep is likely. It needs the runs of all the wants, and so will the reader's next fetch.
	for _, i := range order {
		switch w := f.Wants[i]; {
		case !logs[i].Folded(w.Offset):
			runs[i] = logs[i].RecentFrom(w.Offset)
		case folded < maxLookupsPerFetch:
			folded++
			if runs[i] = r.located.find(w, logs[i].Head); runs[i] == nil {
				missing = append(missing, i)
			}
			unmerged = unmerged || firstUnmerged(runs[i]) != nil
		}
	}

	if len(missing) == 0 {
		return runs, 0
	}
	share := r.held.takeShare()
	defer func() { r.held.add(held - share) }()
	var bytes int64
	for size := firstLookups; len(missing) > 0 && (unmerged || bytes == 0 || bytes < budget); size = lookupsPerQuery {
		lookups := make([]journal.Lookup, min(size, len(missing)))
		for n, i := range missing[:len(lookups)] {
			// A run is several times as long as one fetch needs, so that half of it still covers the window of a later fetch.
			w := f.Wants[i]
			lookups[n] = journal.Lookup{
				Partition: w.Partition.ID, Log: logs[i].Log, Offset: w.Offset,
				Bytes: min(3*w.appetite(), 4*r.window(budget)/int64(folded)), MaxSlices: max(share/folded, minSlicesPerWant),
			}
		}
		found, err := r.cfg.Index.Locate(ctx, lookups)
		if err != nil {
			for _, i := range missing {
				results[i].Err = err
			}
			break
		}
		for n, run := range found {
			i, w := missing[n], f.Wants[missing[n]]
			if len(run) == 0 {
				results[i].Err = fmt.Errorf("offset %d of partition %d is %w", w.Offset, w.Partition.ID, errNotIndexed)
			}
			runs[i] = slices.DeleteFunc(run, func(s ledger.Slice) bool { return !s.Reaches(w.Offset) })
			bytes, held = bytes+min(w.MaxBytes, ledger.Row{Slices: runs[i]}.Bytes()), held+cap(run)
			unmerged = unmerged || firstUnmerged(runs[i]) != nil
			if unmerged && folded >= minWantsToKeep || w.Until > 0 { // A want with an end takes little, and the next comes soon.
				r.located.keep(w, runs[i], f.Arrived)
			}
		}
		missing = missing[len(lookups):]
	}
	return runs, held
}

// heldSlices counts the slices that fetches have located, or may be about to, and have not yet been answered with.
type heldSlices struct {
	mu sync.Mutex
	n  int
}

// takeShare returns how many slices a fetch may locate, and counts them. It leaves half of the room to other fetches, and never waits:
// a fetch with a small share only gets a shorter answer.
func (h *heldSlices) takeShare() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	share := max((maxHeldSlices-h.n)/2, minSlicesPerFetch)
	h.n += share
	return share
}

func (h *heldSlices) add(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.n += n
}

func firstUnmerged(run []ledger.Slice) *ledger.Slice {
	for i := range run {
		if s := &run[i]; !s.Compacted() && !s.Built() {
			return s
		}
	}
	return nil
}

// Forget drops what the Reader has read from Postgres. Cached bytes stay: they are found by their place in a segment, and never change.
func (r *Reader) Forget() {
	r.located.mu.Lock()
	defer r.located.mu.Unlock()
	r.located.restart(time.Now())
}

// locations keeps runs from the index for locationTTL. A sweep takes only a few slices of each partition, and without this each
// fetch would read the same rows of thousands of partitions again.
type locations struct {
	mu     sync.Mutex
	since  time.Time // Postgres has confirmed every run since then. They all expire together.
	runs   map[ledger.PartitionID][]keptRun
	slices int
}

// A keptRun has each slice with a batch from an offset on, up to the end of its last slice.
type keptRun struct {
	from   ledger.Offset
	slices []ledger.Slice
}

func (k keptRun) end() ledger.Offset { return k.slices[len(k.slices)-1].End }

func (k keptRun) covers(offset ledger.Offset) bool { return k.from <= offset && offset < k.end() }

// find returns the rest of a run from the want's offset on. It returns nil once half of the run is spent, unless the partition has no
// more, so that there are always slices to read ahead. It passes over a run that ends before the want does.
func (l *locations) find(w Want, head ledger.Offset) []ledger.Slice {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) >= locationTTL {
		return nil
	}
	for _, k := range l.runs[w.Partition.ID] {
		if !k.covers(w.Offset) || k.end() < w.Until {
			continue
		}
		spent := sort.Search(len(k.slices), func(i int) bool { return k.slices[i].Reaches(w.Offset) })
		if rest := k.slices[spent:]; len(rest) > spent || len(rest) > 0 && k.end() >= head {
			return rest
		}
	}
	return nil
}

// keep stores a want's run if there is room. All of the run must have come from Postgres after the time confirmed.
func (l *locations) keep(w Want, run []ledger.Slice, confirmed time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) >= locationTTL && confirmed.After(l.since) {
		l.restart(confirmed)
	}
	l.dropIf(w.Partition.ID, func(k keptRun) bool { return k.covers(w.Offset) })
	if len(run) > 0 && !confirmed.Before(l.since) && l.slices+cap(run) <= maxKeptSlices {
		l.runs[w.Partition.ID] = append(l.runs[w.Partition.ID], keptRun{w.Offset, run})
		l.slices += cap(run)
	}
}

func (l *locations) forget(partition ledger.PartitionID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropIf(partition, func(keptRun) bool { return true })
}

func (l *locations) dropExpired(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.since) >= locationTTL {
		l.restart(l.since)
	}
}

// The functions below need the lock.

func (l *locations) restart(since time.Time) {
	l.since, l.runs, l.slices = since, map[ledger.PartitionID][]keptRun{}, 0
}

func (l *locations) dropIf(partition ledger.PartitionID, drop func(keptRun) bool) {
	if kept := l.runs[partition]; len(kept) > 0 {
		l.runs[partition] = slices.DeleteFunc(kept, func(k keptRun) bool {
			if !drop(k) {
				return false
			}
			l.slices -= cap(k.slices)
			return true
		})
	}
}
