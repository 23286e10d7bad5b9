package compactor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

const (
	// Slices that lie at most maxHole bytes apart in a segment share one GET, of up to maxGetBytes.
	maxHole     = 256 << 10
	maxGetBytes = 4 << 20
	getsAtOnce  = 16
)

// A loaded row comes with all its batches, verified and with their base offsets written in, unless damaged is set.
type loaded struct {
	ledger.Row
	batches []ledger.LogBatch
	damaged bool
}

// A piece is a slice that is being loaded.
type piece struct {
	*ledger.Slice
	from segment.Range // Where to read it: in its segment, or in the stash.
	step int           // Which of the steps that share a stash wants it.
	data []byte
	err  error
}

// piecesOf returns a piece for each of the rows' slices, in order.
func piecesOf(rows []ledger.Row, step int) []piece {
	n := 0
	for _, row := range rows {
		n += len(row.Slices)
	}
	pieces := make([]piece, 0, n)
	for _, row := range rows {
		for i := range row.Slices {
			s := &row.Slices[i]
			pieces = append(pieces, piece{Slice: s, from: segment.Range{Segment: s.Segment, Position: s.Position, Length: s.Length}, step: step})
		}
	}
	return pieces
}

// load reads the batches of rows, with as few GETs as it can. A segment that is missing, corrupt or unreadable does not fail the call:
// load reports that segment, and marks the rows in it as damaged and shuns them.
func (c *compactor) load(ctx context.Context, rows []ledger.Row) ([]loaded, error) {
	return c.loadPieces(ctx, rows, piecesOf(rows, 0), nil)
}

// loadPieces is load for rows whose pieces may be in a stash.
func (c *compactor) loadPieces(ctx context.Context, rows []ledger.Row, pieces []piece, stashed *stash) ([]loaded, error) {
	defer clear(pieces) // The caller may keep the pieces, but must not keep their bytes in memory.
	if err := c.excludeUnstored(ctx, pieces); err != nil {
		return nil, err
	}
	if err := c.get(ctx, pieces, stashed); err != nil {
		return nil, err
	}
	all, damage := make([]loaded, len(rows)), map[segment.ID]error{}
	for i, row := range rows {
		l := &all[i]
		l.Row, l.batches = row, make([]ledger.LogBatch, 0, len(row.Slices))
		for _, p := range pieces[:len(row.Slices)] {
			if p.err == nil {
				l.batches, p.err = p.AppendBatches(l.batches, p.data, false)
			}
			switch {
			case errors.Is(p.err, segment.ErrAbandoned):
				l.batches = append(l.batches, p.StandIn())
			case errors.Is(p.err, errUnstored):
				l.damaged = true
			case p.err != nil:
				l.damaged, damage[p.Segment] = true, p.err
			}
		}
		pieces = pieces[len(row.Slices):]
		if l.damaged {
			c.shun(rowKey(row))
			continue
		}
		for _, b := range l.batches {
			b.SetBaseOffset(int64(b.Base))
		}
	}
	return all, c.report(ctx, damage)
}

var errUnstored = errors.New("only the spools have it")

// excludeUnstored sets an error on each piece whose segment is not expected to be in the bucket,
// because it is still only on the spools or was abandoned. Such a piece is not fetched, and is not reported as damage.
func (c *compactor) excludeUnstored(ctx context.Context, pieces []piece) error {
	spooled := map[segment.ID]bool{}
	for _, p := range pieces {
		if p.Spooled {
			spooled[p.Segment] = true
		}
	}
	if len(spooled) == 0 {
		return nil
	}
	known, err := c.store.Segments.Describe(ctx, slices.Collect(maps.Keys(spooled))...)
	for i, p := range pieces {
		if state := known[p.Segment].State; state == segments.Abandoned {
			pieces[i].err = segment.ErrAbandoned
		} else if state.Spooled() {
			pieces[i].err = errUnstored
		}
	}
	return err
}

func (c *compactor) get(ctx context.Context, pieces []piece, stashed *stash) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(getsAtOnce)
	for _, together := range spansOf(maxGetBytes, pieces) {
		if together[0].from.Segment == inStash {
			g.Go(func() error { return stashed.read(together) })
		} else {
			g.Go(func() error { return c.getTogether(ctx, together) })
		}
	}
	return g.Wait()
}

// A span is pieces that one request can read, by rising position.
type span []*piece

// spansOf groups the pieces that have bytes to read into spans of up to maxBytes, or of one piece.
func spansOf(maxBytes int64, lists ...[]piece) (spans []span) {
	in := map[segment.ID]span{}
	for _, pieces := range lists {
		for i := range pieces {
			if p := &pieces[i]; p.InSegment() && p.err == nil {
				in[p.from.Segment] = append(in[p.from.Segment], p)
			}
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(in), segment.ID.Compare) {
		rest := in[id]
		slices.SortFunc(rest, func(a, b *piece) int { return cmp.Compare(a.from.Position, b.from.Position) })
		for len(rest) > 0 {
			n := 1
			for n < len(rest) && rest[n].follows(rest[n-1]) && rest[:n+1].extent().Length <= maxBytes {
				n++
			}
			spans, rest = append(spans, rest[:n]), rest[n:]
		}
	}
	return spans
}

func (p *piece) follows(last *piece) bool {
	hole := p.from.Position - last.from.End()
	return hole >= 0 && hole <= maxHole
}

// extent returns the range that has all of the pieces.
func (s span) extent() segment.Range {
	r := s[0].from
	r.Length = s[len(s)-1].from.End() - r.Position
	return r
}

// bytes is the size of the pieces, without the holes between them.
func (s span) bytes() (n int64) {
	for _, p := range s {
		n += p.from.Length
	}
	return n
}

// deal gives each piece its part of data, which is the bytes of the span's extent.
func (s span) deal(data []byte) {
	sparse := s.bytes() < int64(len(data))*3/4
	for _, p := range s {
		p.data = data[p.from.Position-s[0].from.Position:][:p.from.Length]
		if sparse {
			p.data = bytes.Clone(p.data) // Without a copy, the unused bytes between the pieces would stay in memory too.
		}
	}
}

func (c *compactor) getTogether(ctx context.Context, pieces span) error {
	r := pieces.extent()
	data, err := c.bucket.GetRange(ctx, r.Segment.Key(), r.Position, r.Length)
	if err != nil && !isMissing(err) {
		if !cluster.Reachable(ctx, c.bucket) {
			return err
		}
		// The bucket answers, so try once more. If that fails too, the object counts as damaged. Otherwise it would fail every round.
		data, err = c.bucket.GetRange(ctx, r.Segment.Key(), r.Position, r.Length)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if err == nil {
		pieces.deal(data)
		return nil
	}
	for _, p := range pieces {
		p.err = err
	}
	return nil
}

// isMissing reports whether the bucket has answered that it lacks an object, or its end.
func isMissing(err error) bool {
	return errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrTruncated)
}
