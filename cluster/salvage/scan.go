package salvage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/jumps"
	"github.com/silt/silt/metadata/segments"
)

const (
	scansAtOnce = 8
	// The scan keeps up to maxKeptBytes of segments in memory. The rest are read a second time when their turn comes.
	maxKeptBytes = 64 << 20
	// The start of an object of more than peekAbove bytes is read first, to see whether it is a merged segment.
	peekAbove   = 1 << 20
	peeksAtOnce = 32
	// A timestamp that is more than maxClockSkew milliseconds after the jump says nothing of when its chunk was written.
	maxClockSkew = 60_000
)

// A stretch is lost chunks that have consecutive numbers and lie together in one segment.
type stretch struct {
	*found
	knowledge
	first, last int64
	from, to    int64  // Positions.
	time        int64  // When the first chunk was written, by the timestamps of its batches.
	unsequenced bool   // Some batch has no sequence numbers, so nothing in it would show that it is a duplicate.
	data        []byte // Nil if it was not kept.
}

// A scan finds the stretches in the found segments.
type scan struct {
	*run
	acknowledged map[segment.ID][]segment.Range
	writers      map[writerSince]jumps.Writer
	kept         atomic.Int64
}

type writerSince struct {
	id    segment.WriterID
	since int
}

func (r *run) scan(ctx context.Context) error {
	if err := r.describe(ctx); err != nil {
		return err
	}
	s := &scan{run: r, acknowledged: r.Survivors.bySegment(), writers: map[writerSince]jumps.Writer{}}
	var mu sync.Mutex
	var done int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(scansAtOnce)
	all := r.sortedSegments()
	for _, f := range all {
		k, search := s.knowledgeOf(f)
		g.Go(func() (err error) {
			if search {
				err = s.search(ctx, f, k)
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			r.Progress("Searching the segments", done, int64(len(all)))
			return err
		})
	}
	err := g.Wait()
	for _, f := range all {
		if f.damaged {
			r.report.Damaged = append(r.report.Damaged, f.id.Key())
		}
		short := f.row.State.Spooled() && f.size() < f.row.Bytes
		r.report.Torn = r.report.Torn || f.inSpool() && (f.torn || short)
	}
	return err
}

// knowledgeOf returns what is known of a segment, and whether it is to be searched.
func (s *scan) knowledgeOf(f *found) (knowledge, bool) {
	key := writerSince{f.id.Writer, s.since}
	for _, source := range f.sources {
		if source.spool != nil {
			key.since = min(key.since, source.spool.since)
		}
	}
	w, cached := s.writers[key]
	if !cached {
		w = writerAt(s.jumps[key.since:], key.id)
		s.writers[key] = w
	}
	length, knownAtJump := w.Lengths[f.id.Number]
	k := knowledge{
		floor: w.Floor, committed: max(length, f.row.Bytes), lengths: w.Lengths,
		survivor: slices.Contains(s.Survivors.Writers, f.id.Writer), acknowledged: s.acknowledged[f.id],
	}
	hasRow := f.row.State != segments.Forgotten
	switch {
	case len(k.acknowledged) > 0, knownAtJump:
	case w.Lengths == nil && (hasRow || s.next.Known[f.id.Writer]):
		return k, false // Its writer had expired before the loss, or began after the jump.
	case s.late && hasRow:
		return k, false // It was opened after the jump, and the chunks at its end may be about to commit.
	case !hasRow && f.inSpool() && f.id.Number <= w.Deleted:
		return k, false // Its row was deleted, and not lost.
	}
	return k, k.searchFrom(f.size()) < f.size()
}

func (s *scan) search(ctx context.Context, f *found, k knowledge) error {
	from := k.searchFrom(f.size())
	if from == 0 && f.inBucket() && f.size() > peekAbove {
		if head, err := s.peek(ctx, f); err != nil || segment.IsMerged(head) {
			return err
		}
	}
	data, err := s.read(ctx, f, from, f.size())
	if err != nil || from == 0 && segment.IsMerged(data) {
		return err
	}
	chunks, torn, holed := splitChunks(f.id, from, data)
	f.torn = torn || from+int64(len(data)) < f.size()
	f.damaged = holed || torn && !f.inSpool() && !endsMidAppend(from, data, chunks) // A copy may well end in half an append.
	var last *stretch
	for _, c := range chunks {
		f.soundTo = c.end()
		parts, _, err := segment.DecodeChunk(c.data)
		f.damaged = f.damaged || err != nil
		if len(parts) == 0 || !k.lost(c) {
			continue
		}
		if last == nil || last.to != c.position || last.last+1 != c.id.Number {
			last = &stretch{found: f, knowledge: k, first: c.id.Number, from: c.position, time: s.timeOf(parts)}
			f.stretches = append(f.stretches, last)
		}
		last.last, last.to = c.id.Number, c.end()
		last.unsequenced = last.unsequenced || slices.ContainsFunc(parts, func(p segment.Part) bool { return p.Batch.ProducerID() < 0 })
	}
	if last != nil && s.kept.Add(int64(len(data))) <= maxKeptBytes {
		for _, st := range f.stretches {
			st.data = data[st.from-from : st.to-from]
		}
	}
	return nil
}

// timeOf estimates when a chunk was written. That only orders the chunks of different writers.
func (r *run) timeOf(parts []segment.Part) (newest int64) {
	for _, p := range parts {
		if t := p.Batch.MaxTimestamp(); t <= r.newest().At+maxClockSkew {
			newest = max(newest, t)
		}
	}
	return newest
}

// peek returns a segment's first header, and in a spooled segment its second too.
func (r *run) peek(ctx context.Context, f *found) (head []byte, err error) {
	for _, s := range f.sources {
		head, err = r.readFrom(ctx, s, segment.Range{Segment: f.id, Length: segment.OpeningSize + segment.HeaderSize})
		if len(head) >= segment.HeaderSize {
			break
		}
	}
	return head, err
}

// committedElsewhere returns the numbers of a writer's chunks in [first, last] that are in the committed part of a spooled segment.
// A chunk lies in two segments if its first append failed, or if it was both appended and uploaded.
// The lane commits its chunks in order, so the search goes back only to the first segment that begins with an older chunk.
func (r *run) committedElsewhere(
	ctx context.Context, writer segment.WriterID, lengths map[int64]int64, first, last int64,
) (map[int64]bool, error) {
	committed := map[int64]bool{}
	numbers := slices.Sorted(maps.Keys(lengths))
	slices.Reverse(numbers)
	numbers = slices.DeleteFunc(numbers, func(n int64) bool { return lengths[n] <= segment.OpeningSize })
	for page := range slices.Chunk(numbers, peeksAtOnce) {
		known, begins := make([]*found, len(page)), make([]int64, len(page))
		var g errgroup.Group
		for i, number := range page {
			known[i] = r.withObject(segment.ID{Writer: writer, Number: number}, lengths[number])
			g.Go(func() error {
				head, err := r.peek(ctx, known[i])
				begins[i] = firstSpooledChunk(head)
				return err
			})
		}
		if err := g.Wait(); err != nil {
			return nil, err
		}
		for i, f := range known {
			if begins[i] == 0 || begins[i] > last {
				continue
			}
			data, err := r.read(ctx, f, 0, lengths[f.id.Number])
			if err != nil {
				return nil, fmt.Errorf("segment %s: %w", f.id, err)
			}
			chunks, _, _ := splitChunks(f.id, 0, data)
			for _, c := range chunks {
				committed[c.id.Number] = true
			}
			if begins[i] <= first {
				return committed, nil
			}
		}
	}
	return committed, nil
}

// withObject returns a segment with its copies, if any were found, and with its object as a last resort.
func (r *run) withObject(id segment.ID, length int64) *found {
	f := &found{id: id}
	if listed := r.segments[id]; listed != nil {
		f.sources = slices.Clone(listed.sources)
	}
	f.sources = append(f.sources, source{size: length})
	return f
}

// firstSpooledChunk returns the number of the chunk that follows a spooled segment's opening, or 0 for any other segment.
func firstSpooledChunk(head []byte) int64 {
	if _, length, _ := segment.ChunkHeader(head); length != segment.OpeningSize || len(head) < segment.OpeningSize {
		return 0
	}
	id, _, _ := segment.ChunkHeader(head[segment.OpeningSize:])
	return id.Number
}
