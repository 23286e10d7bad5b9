package spool

import (
	"context"
	"time"

	"github.com/silt/silt/internal/segment"
)

// A bucket that is a folder can do a spool's job: chunks are appended to the segment's object itself, with one fsync each.
// That is a growing segment. It is opened, committed to and sealed as any other, but it has no holders and needs no upload.
// Its object is never cut back to the committed length, because a database that has lost commits would cut off their records.

// finishTimeout is how long a writer tries to mark a segment as stored. If it fails, any process does that a few seconds later.
const finishTimeout = 2 * time.Second

// AppendToBucket is like Append, but the chunk is durable in the bucket. It needs Config.Appender, and no spool.
// Its calls must not overlap with those of Append either: a salvage relies on a writer filling one segment at a time.
func (q *Quorum) AppendToBucket(ctx context.Context, chunk []byte) (Appended, error) {
	return q.Append(ctx, chunk, 0)
}

// finishGrowing marks a segment as stored. It outlives ctx, so that a gateway that stops leaves no segment open.
func (q *Quorum) finishGrowing(ctx context.Context, id segment.ID) {
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if err := q.store(finishing, id); err != nil {
		q.cfg.Logger.Debug("cannot mark a segment as stored", "segment", id, "err", err)
	}
}
