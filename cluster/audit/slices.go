package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/reports"
)

// Slices of one segment share a GET of up to maxSpan bytes if no more than maxHole lie between them.
const (
	maxSpan = 8 << 20
	maxHole = 256 << 10
)

type located struct {
	partition ledger.PartitionID
	ledger.Slice
}

func (s located) endPosition() int64 { return s.Position + s.Length }

// checkSlices checks that each slice lies within a sound segment, and in a deep check reads and verifies it. The slices and the
// segments' rows must come from one snapshot.
func (c *checker) checkSlices(ctx context.Context, all []located, segments map[segment.ID]reports.SegmentRow) error {
	if err := c.checkMirrored(ctx, all); err != nil {
		return err
	}
	var toRead []located
	for _, s := range all {
		c.report.Slices, c.report.Bytes = c.report.Slices+1, c.report.Bytes+s.Length
		switch row, known := segments[s.Segment]; {
		case !s.InSegment():
		case !known:
			c.blameSlice(ctx, s, "Postgres has no row for it")
		case s.Position < segment.HeaderSize || s.Length > row.Bytes-s.Position:
			c.blameSlice(ctx, s, fmt.Sprintf("%d bytes at position %d do not fit in its %d", s.Length, s.Position, row.Bytes))
		case c.broken[s.Segment] != "":
			c.blameSlice(ctx, s, c.broken[s.Segment])
		case c.Deep && row.MustExist:
			toRead = append(toRead, s)
			continue
		}
		c.advance(s.Length)
	}
	slices.SortFunc(toRead, func(a, b located) int {
		return cmp.Or(a.Segment.Compare(b.Segment), cmp.Compare(a.Position, b.Position))
	})
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(readsAtOnce)
	for len(toRead) > 0 {
		span := toRead[:neighbours(toRead)]
		toRead = toRead[len(span):]
		g.Go(func() error { return c.verify(ctx, span, segments[span[0].Segment]) })
	}
	return g.Wait()
}

// neighbours returns how many slices at the start of sorted can share a GET.
func neighbours(sorted []located) int {
	for n, s := range sorted[1:] {
		hole := s.Position - sorted[n].endPosition()
		if s.Segment != sorted[0].Segment || hole < 0 || hole > maxHole || s.endPosition()-sorted[0].Position > maxSpan {
			return n + 1
		}
	}
	return len(sorted)
}

func (c *checker) verify(ctx context.Context, span []located, row reports.SegmentRow) error {
	from := span[0].Position
	data, unread := c.Bucket.GetRange(ctx, row.ID.Key(), from, span[len(span)-1].endPosition()-from)
	if unread != nil && !isDamage(unread) {
		return unread
	}
	for _, s := range span {
		c.advance(s.Length)
		fault := unread
		if fault == nil {
			_, fault = s.AppendBatches(nil, data[s.Position-from:][:s.Length], false)
		}
		if fault == nil {
			continue
		}
		switch needed, err := c.stillNeeded(ctx, row.ID); {
		case err != nil:
			return err
		case needed:
			c.blameSlice(ctx, s, describe(fault, row))
		default:
			c.locked(func() { c.report.Overtaken++ })
		}
	}
	return nil
}

func (c *checker) blameSlice(ctx context.Context, s located, problem string) {
	c.blameOffsets(ctx, s.partition, s.Start, s.End, fmt.Sprintf("object %s: %s", s.Segment.Key(), problem))
}
