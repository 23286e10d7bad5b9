package salvage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/jumps"
)

// A stream yields one writer's lost chunks by rising number, each once. It has at most one stretch in memory.
type stream struct {
	*run
	writer    segment.WriterID
	stretches []*stretch // Those that are still to be loaded.
	current   *stretch
	chunks    []lostChunk // What is left of the current stretch.
	through   int64       // The number of the last chunk that was loaded.

	done      runs
	waiting   map[int64]map[int32]bool // The batches of done chunks that an earlier run was holding back.
	committed map[int64]bool
}

// A lostChunk is a chunk with its batches.
type lostChunk struct {
	chunk
	parts     []segment.Part
	positions []int64
	time      int64
}

// streams returns a stream for each writer that has lost chunks.
func (r *run) streams(ctx context.Context) (all []*stream, _ error) {
	for _, f := range r.sortedSegments() {
		if len(f.stretches) == 0 {
			continue
		}
		if len(all) == 0 || all[len(all)-1].writer != f.id.Writer {
			all = append(all, &stream{run: r, writer: f.id.Writer, waiting: map[int64]map[int32]bool{}})
		}
		s := all[len(all)-1]
		s.stretches = append(s.stretches, f.stretches...)
	}
	for _, s := range all {
		if err := s.prepare(ctx); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// prepare sorts the stretches, and finds out which of their chunks the log already has.
func (s *stream) prepare(ctx context.Context) error {
	slices.SortStableFunc(s.stretches, func(a, b *stretch) int { return cmp.Compare(a.first, b.first) })
	done, waiting, err := s.Store.Jumps.Progress(ctx, s.writer)
	if err != nil {
		return err
	}
	for _, run := range done {
		s.done = s.done.with(run)
	}
	for _, b := range waiting {
		if s.waiting[b.Chunk.Number] == nil {
			s.waiting[b.Chunk.Number] = map[int32]bool{}
		}
		s.waiting[b.Chunk.Number][b.Index] = true
	}

	first, last, lengths := int64(math.MaxInt64), int64(0), map[int64]int64(nil)
	for _, st := range s.stretches {
		if st.unsequenced && len(st.acknowledged) == 0 {
			first, last = min(first, st.first), max(last, st.last)
			if len(st.lengths) > len(lengths) {
				lengths = st.lengths
			}
		}
	}
	s.committed, err = s.committedElsewhere(ctx, s.writer, lengths, first, last)
	return err
}

func (s *stream) ended() bool { return len(s.chunks) == 0 && len(s.stretches) == 0 }

// time estimates when the stream's next chunk was written.
func (s *stream) time() int64 {
	if len(s.chunks) > 0 {
		return s.chunks[0].time
	}
	return s.stretches[0].time
}

// load reads the next stretch.
func (s *stream) load(ctx context.Context) (err error) {
	st := s.stretches[0]
	s.current, s.stretches = st, s.stretches[1:]
	data := st.data
	st.data = nil
	if data == nil {
		if data, err = s.read(ctx, st.found, st.from, st.to); err != nil {
			return err
		}
	}
	chunks, _, _ := splitChunks(st.id, st.from, data)
	if int64(len(chunks)) != st.last-st.first+1 {
		return fmt.Errorf("segment %s has changed since it was searched", st.id)
	}
	for _, c := range chunks {
		n := c.id.Number
		settled := s.done.has(n) && s.waiting[n] == nil || s.committed[n] && !st.vouchesFor(c.position, c.end())
		if n <= s.through || settled {
			continue
		}
		parts, positions, err := segment.DecodeChunk(c.data)
		if err != nil {
			return fmt.Errorf("segment %s: %w", st.id, err)
		}
		s.chunks, s.through = append(s.chunks, lostChunk{chunk: c, parts: parts, positions: positions, time: s.timeOf(parts)}), n
	}
	return nil
}

// next takes the next chunk of the current stretch, and returns those of its batches that are still to be dealt with.
func (s *stream) next() (id segment.ID, batches []*lostBatch) {
	c := s.chunks[0]
	s.chunks = s.chunks[1:]
	waiting := s.waiting[c.id.Number]
	for i, part := range c.parts {
		at := c.position + c.positions[i]
		if waiting != nil && !waiting[int32(i)] || s.current.survivor && !s.current.vouchesFor(at, at+int64(len(part.Batch))) {
			continue
		}
		b := newLostBatch(jumps.BatchID{Chunk: c.id, Index: int32(i)}, part)
		b.recorded = waiting != nil
		batches = append(batches, b)
	}
	return c.id, batches
}
