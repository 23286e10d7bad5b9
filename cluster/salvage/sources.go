package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

const (
	// spoolTimeout is how long a call to a spool may go without moving any bytes.
	spoolTimeout = 5 * time.Second
	// The bucket's 256 folders are listed listsAtOnce at a time, and their objects are looked up describedAtOnce at a time.
	listsAtOnce     = 32
	describedAtOnce = 5000
	// maxSegmentBytes is more than any segment has. A larger file is read only that far.
	maxSegmentBytes = 128 << 20
)

// A searchedSpool is a spool that could be listed.
type searchedSpool struct {
	Copies
	since int // The index of the first jump that it has missed.
}

// A source is an object or a copy that has some of a segment's bytes. All sources of a segment have the same bytes as far as they go.
type source struct {
	spool *searchedSpool // Nil for the object in the bucket.
	size  int64
}

// A found segment is one that may hold lost chunks, or may have to be stored.
type found struct {
	id        segment.ID
	row       segments.Segment // Its State is Forgotten if it has none.
	sources   []source
	stretches []*stretch
	damaged   bool
	soundTo   int64 // Where the last sound chunk ends that the search saw.
	torn      bool  // Its last chunk is not sound in any source.
}

func (f *found) size() (longest int64) {
	for _, s := range f.sources {
		longest = max(longest, s.size)
	}
	return min(longest, maxSegmentBytes)
}

func (f *found) inBucket() bool {
	return slices.ContainsFunc(f.sources, func(s source) bool { return s.spool == nil })
}

func (f *found) inSpool() bool {
	return slices.ContainsFunc(f.sources, func(s source) bool { return s.spool != nil })
}

func (r *run) add(id segment.ID, s source) {
	if r.segments[id] == nil {
		r.segments[id] = &found{id: id}
	}
	f := r.segments[id]
	f.sources = append(f.sources, s)
}

func (r *run) sortedSegments() []*found {
	return slices.SortedFunc(maps.Values(r.segments), func(a, b *found) int { return a.id.Compare(b.id) })
}

// listSpools notes every copy. It leaves out a live spool that does not answer, since its gateway will search it later.
func (r *run) listSpools(ctx context.Context) error {
	for _, spool := range r.Spools {
		if slices.ContainsFunc(r.spools, func(s searchedSpool) bool { return s.ID() == spool.ID() }) {
			continue
		}
		listing, cancel := progress.WithStallTimeout(ctx, spoolTimeout)
		sizes, err := spool.List(listing)
		cancel()
		if err != nil && spool.Live() && !r.late {
			continue
		}
		if err != nil {
			return fmt.Errorf("spool %s: %w", spool.ID(), err)
		}
		searched, _, err := r.Store.Jumps.Searched(ctx, spool.ID())
		if err != nil {
			return err
		}
		s := searchedSpool{Copies: spool, since: int(searched)}
		r.spools = append(r.spools, s)
		for id, size := range sizes {
			r.add(id, source{spool: &s, size: size})
		}
	}
	return nil
}

// listBucket notes the objects that have no row, are longer than their row says, or are not known to be in the bucket,
// and those in which a survivor has acknowledged batches.
func (r *run) listBucket(ctx context.Context) error {
	acknowledged := r.Survivors.bySegment()
	var mu sync.Mutex // Guards all of the below, so that the store gets one call at a time.
	var listed int64
	sizes := map[segment.ID]int64{}
	describe := func() error {
		rows, err := r.Store.Segments.Describe(ctx, slices.Collect(maps.Keys(sizes))...)
		for id, size := range sizes {
			if row := rows[id]; err == nil && (row.State != segments.Stored || size > row.Bytes || acknowledged[id] != nil) {
				r.add(id, source{size: size})
			}
		}
		listed += int64(len(sizes))
		clear(sizes)
		r.Progress("Listing the bucket", listed, 0)
		return err
	}
	note := func(id segment.ID, size int64) error {
		mu.Lock()
		defer mu.Unlock()
		sizes[id] = size
		if len(sizes) < describedAtOnce {
			return nil
		}
		return describe()
	}
	g, listing := errgroup.WithContext(ctx)
	g.SetLimit(listsAtOnce)
	for hash := range 256 {
		g.Go(func() error {
			for object, err := range r.Bucket.List(listing, fmt.Sprintf("%s%02x/", segment.Folder, hash)) {
				if id, ours := segment.ParseKey(object.Key); ours && id.Number < segment.FirstSalvaged {
					err = note(id, object.Size)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return describe()
}

func (s Survivors) bySegment() map[segment.ID][]segment.Range {
	ranges := map[segment.ID][]segment.Range{}
	for _, r := range s.Acknowledged {
		ranges[r.Segment] = append(ranges[r.Segment], r)
	}
	return ranges
}

// describe gives each found segment its row.
func (r *run) describe(ctx context.Context) error {
	for ids := range slices.Chunk(slices.Collect(maps.Keys(r.segments)), describedAtOnce) {
		rows, err := r.Store.Segments.Describe(ctx, ids...)
		if err != nil {
			return err
		}
		for id, row := range rows {
			r.segments[id].row = row
		}
	}
	return nil
}

// readFrom returns as much of a range as a source has. An object that has been deleted has nothing.
func (r *run) readFrom(ctx context.Context, s source, wanted segment.Range) ([]byte, error) {
	wanted.Length = min(wanted.Length, s.size-wanted.Position)
	if wanted.Length <= 0 {
		return nil, nil
	}
	if s.spool == nil {
		data, err := r.Bucket.GetRange(ctx, wanted.Segment.Key(), wanted.Position, wanted.Length)
		if errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrTruncated) {
			return nil, nil
		}
		return data, err
	}
	ctx, cancel := progress.WithStallTimeout(ctx, spoolTimeout)
	defer cancel()
	data, err := s.spool.Read(ctx, wanted)
	if err != nil {
		return nil, fmt.Errorf("read %s in spool %s: %w", wanted.Segment, s.spool.ID(), err)
	}
	return data, nil
}

// read returns a range of a segment that begins at the start of a chunk. Where a chunk is damaged in one source, it takes that
// chunk from another. The result may still be short or damaged. read fails only if a source that could have helped gave an error.
func (r *run) read(ctx context.Context, f *found, from, to int64) (data []byte, _ error) {
	sources := slices.Clone(f.sources)
	slices.SortStableFunc(sources, func(a, b source) int { return cmp.Compare(min(b.size, to), min(a.size, to)) })
	var failed error
	for _, s := range sources {
		other, err := r.readFrom(ctx, s, segment.Range{Segment: f.id, Position: from, Length: to - from})
		failed = cmp.Or(failed, err)
		data = patch(f.id, from, data, other)
		if sound, _ := segment.VerifyChunks(f.id, from, data); int64(sound) == to-from {
			return data, nil
		}
	}
	return data, failed
}
