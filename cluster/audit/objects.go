package audit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/reports"
	"github.com/silt/silt/metadata/segments"
)

const (
	probesAtOnce = 32 // A probe is a GET of one byte.
	readsAtOnce  = 8  // A read holds up to one segment in memory.
)

// checkObjects asks the bucket for every segment that Postgres says is there.
func (c *checker) checkObjects(ctx context.Context) error {
	c.Progress.Begin("checking objects", c.report.Live.Count)
	return c.Store.Reports.EachSegment(ctx, func(page []reports.CountedSegment) error {
		g, ctx := errgroup.WithContext(ctx)
		g.SetLimit(probesAtOnce)
		if c.Deep {
			g.SetLimit(readsAtOnce)
		}
		for _, s := range page {
			if (s.Merged || s.SettledBytes > 0) && s.LiveBytes != s.SettledBytes {
				c.blameLiveBytes(s.ID, s.LiveBytes, s.SettledBytes)
			}
			switch {
			case s.MustExist:
				c.locked(func() { c.report.Segments++ })
				g.Go(func() error { return c.checkObject(ctx, s.SegmentRow) })
			case s.LiveBytes == 0:
			case s.State.Spooled():
				c.report.Spooled.add(s.ID.String(), s.Bytes)
			case s.State == segments.Abandoned:
				c.report.Abandoned.add(s.ID.String(), s.Bytes)
			}
		}
		return g.Wait()
	})
}

func (c *checker) checkObject(ctx context.Context, row reports.SegmentRow) error {
	defer c.advance(1)
	_, fault := c.Bucket.GetRange(ctx, row.ID.Key(), max(row.Bytes-1, 0), 1)
	if fault == nil && c.Deep {
		fault = c.verifyFrame(ctx, row)
	}
	if !isDamage(fault) {
		return fault
	}
	if needed, err := c.stillNeeded(ctx, row.ID); !needed {
		return err
	}
	if errors.Is(fault, segment.ErrCorrupt) {
		c.blameObject(row.ID, describe(fault, row))
	} else {
		c.blameSize(row.ID, describe(fault, row))
	}
	return nil
}

// verifyFrame checks the checksums that belong to no slice: each chunk's, or that of a merged segment's header and footer.
func (c *checker) verifyFrame(ctx context.Context, row reports.SegmentRow) error {
	key := row.ID.Key()
	if row.Bytes > maxSegmentBytes {
		return fmt.Errorf("%w: no segment has %d bytes", segment.ErrCorrupt, row.Bytes)
	}
	if !row.Merged {
		data, err := c.Bucket.GetRange(ctx, key, 0, row.Bytes)
		if err != nil {
			return err
		}
		return segment.Verify(row.ID, data)
	}
	head, err := c.Bucket.GetRange(ctx, key, 0, segment.HeaderSize)
	if err != nil {
		return err
	}
	if id := idIn(head); id != row.ID {
		return fmt.Errorf("%w: it holds segment %s", segment.ErrCorrupt, id)
	}
	footerAt := min(int64(binary.BigEndian.Uint32(head[footerPositionAt:])), row.Bytes)
	footer, err := c.Bucket.GetRange(ctx, key, footerAt, row.Bytes-footerAt)
	if err != nil {
		return err
	}
	// The slices between the header and the footer are left as zeros here. They are read only once, when their logs are walked.
	data := make([]byte, row.Bytes)
	copy(data, head)
	copy(data[footerAt:], footer)
	_, err = segment.Labels(data)
	return err
}

// isDamage reports whether an error says that an object is missing or bad, rather than that the bucket failed to answer.
func isDamage(err error) bool {
	return errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrTruncated) || errors.Is(err, segment.ErrCorrupt)
}

func describe(damage error, row reports.SegmentRow) string {
	switch {
	case errors.Is(damage, bucket.ErrNotFound):
		return "it is missing"
	case errors.Is(damage, bucket.ErrTruncated):
		return fmt.Sprintf("it is shorter than its %d bytes", row.Bytes)
	default:
		return damage.Error()
	}
}
