package spool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/segments"
)

// never is the wait that a finished chore returns. The keeper's next pass forgets the segment long before it is over.
const never = time.Hour

// inUploadOrder sorts due segments, which come oldest first, for upload. A segment's writer and its first holder work from
// the oldest, and its other holders from the newest. So after an outage two gateways seldom upload the same segment.
func (q *Quorum) inUploadOrder(due []segments.Segment) []segments.Segment {
	var first, others []segments.Segment
	for _, s := range due {
		if q.isOwn(s.Holders[0]) || s.ID.Writer == q.cfg.Store.Writer() {
			first = append(first, s)
		} else {
			others = append(others, s)
		}
	}
	slices.Reverse(others)
	return append(first, others...)
}

// upload stores a segment in the bucket, and returns how long to wait before trying again.
func (q *Quorum) upload(ctx context.Context, id segment.ID) time.Duration {
	if err := q.store(ctx, id); err != nil {
		q.fail(ctx, uploading, "cannot store a spooled segment; its holders keep it", "segment", id, "err", err)
		return retryAfter
	}
	notify(q.keeper.wake)
	return never
}

// store seals a segment, uploads it, and records that it is stored. Sealing comes first, so that every holder that uploads
// the segment uploads the same bytes.
func (q *Quorum) store(ctx context.Context, id segment.ID) error {
	inMemory := q.keeper.takeOffer(id)
	s, err := q.cfg.Store.Seal(ctx, id)
	switch {
	case err != nil:
		q.keeper.pauseUploads()
		return err
	case s.State != segments.Sealed:
		return nil
	case s.Growing():
		return q.markStored(ctx, s)
	case s.LiveBytes == 0:
		return q.cfg.Store.ForgetUnused(ctx, id)
	}
	parts, ok := inMemory.through(s.Bytes)
	if !ok {
		data, _, err := q.assemble(ctx, s)
		if err != nil {
			return q.unlessFinished(ctx, id, err)
		}
		parts = [][]byte{data}
	}
	if err := q.cfg.Bucket.PutParts(ctx, id.Key(), parts); err != nil {
		q.keeper.pauseUploads()
		return err
	}
	return q.markStored(ctx, s)
}

func (q *Quorum) markStored(ctx context.Context, s segments.Segment) error {
	if err := q.cfg.Store.Finish(ctx, s, segments.Stored); !errors.Is(err, metadata.ErrConflict) {
		return err
	}
	return nil
}

// unlessFinished returns err, or nil if the segment is no longer spooled. In that case its copies were missing only because
// another holder had finished it.
func (q *Quorum) unlessFinished(ctx context.Context, id segment.ID, err error) error {
	if known, queryErr := q.cfg.Store.Describe(ctx, id); queryErr == nil && !known[id].State.Spooled() {
		return nil
	}
	return err
}

// pauseUploads delays all uploads after a failure of Postgres or the bucket, which every segment in the backlog would meet too.
func (k *keeper) pauseUploads() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.upload.next = time.Now().Add(retryAfter)
}
