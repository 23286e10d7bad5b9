package audit

import (
	"context"
)

// readMirrored notes the partitions that only a mirror may have written to.
func (c *checker) readMirrored(ctx context.Context) (err error) {
	c.mirrored, err = c.Store.Reports.MirroredPartitions(ctx)
	return err
}

// checkMirrored reports the slices of mirrored partitions that came from a gateway, since those have taken offsets that are the source's.
func (c *checker) checkMirrored(ctx context.Context, all []located) error {
	confirmed := false
	for _, s := range all {
		if s.Merged || s.Gap || !c.mirrored[s.partition] {
			continue
		}
		// The topic may have been promoted since the check began.
		if !confirmed {
			if err := c.readMirrored(ctx); err != nil {
				return err
			}
			confirmed = true
		}
		if c.mirrored[s.partition] {
			c.blameOffsets(ctx, s.partition, s.Start, s.End, "the topic is mirrored, and no mirror wrote them")
		}
	}
	return nil
}
