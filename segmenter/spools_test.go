package segmenter

import (
	"context"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/segmenter/spool"
)

// spools implements Spools in memory. The rig's lock guards it.
type spools struct {
	*rig
	available           int
	folder              bool // The bucket takes appends.
	segments            map[segment.ID]*spooled
	current             *spooled
	appends, unreleased int

	onAppend func(nth int) error // Runs without the lock once the chunk has its position, and may sleep.
}

type spooled struct {
	id              segment.ID
	data            []byte
	committed       int64
	retired, sealed bool
}

func newSpools() *spools {
	return &spools{available: 3, segments: map[segment.ID]*spooled{}, onAppend: func(int) error { return nil }}
}

func quorumStory(t *testing.T, tell func(r *rig)) { storyOn(t, newSpools(), tell) }

func (s *spools) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *spools) setAvailable(n int) { s.change(func() { s.available = n }) }

func (s *spools) Copies() int { return s.count(&s.available) }

func (s *spools) Append(_ context.Context, chunk []byte, copies int) (spool.Appended, error) {
	if copies > s.Copies() {
		return spool.Appended{}, spool.ErrTooFew
	}
	var in *spooled
	var position, nth int
	next := s.NextSegment()
	s.change(func() {
		if s.current == nil || s.current.retired {
			s.current = &spooled{id: next, data: segment.Opening(next)}
			s.segments[next] = s.current
		}
		s.appends++
		in, position, nth = s.current, len(s.current.data), s.appends
		in.data = append(in.data, chunk...)
	})
	retire := func() { s.change(func() { in.retired = true }) }
	if err := s.onAppend(nth); err != nil {
		retire()
		return spool.Appended{}, err
	}
	s.change(func() { s.unreleased++ })
	return spool.Appended{Segment: in.id, Position: int64(position), Retire: retire, Release: func() { s.change(func() { s.unreleased-- }) }}, nil
}

func (s *spools) appendToBucket(ctx context.Context, chunk []byte) (spool.Appended, error) {
	return s.Append(ctx, chunk, 0)
}

// extend does to a spooled segment what a commit of the chunks would do.
func (s *spools) extend(chunks []ledger.Chunk) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.segments[chunks[0].Segment]
	if in.sealed {
		return metadata.ErrSealed
	}
	for _, c := range chunks {
		if c.Segment != in.id || c.Bytes <= in.committed {
			s.Errorf("a commit to %s, which has %d bytes, ends at position %d of %s", in.id, in.committed, c.Bytes, c.Segment)
		}
		in.committed = c.Bytes
	}
	return nil
}

// sendNeeding is like send, for a topic that needs the given number of spools.
func (r *rig) sendNeeding(copies int, conn *Connection, b batch.Batch) *Pending {
	req := request(conn, 0, b)
	req.Batches[0].Copies = copies
	return r.submit(req)
}
