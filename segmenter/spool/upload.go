package spool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

// never is the pause of a chore that is done. The next pass forgets its segment.
const never = time.Hour

// inUploadOrder has a segment's first holder begin with the oldest and the others with the newest,
// so that after an outage they seldom upload the same one.
func (q *Quorum) inUploadOrder(due []metadata.Segment) []metadata.Segment {
	var first, others []metadata.Segment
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

// upload returns how long to wait before trying again.
func (q *Quorum) upload(ctx context.Context, id segment.ID) time.Duration {
	if err := q.store(ctx, id); err != nil {
		q.fail(ctx, uploading, "cannot store a spooled segment; its holders keep it", "segment", id, "err", err)
		return retryAfter
	}
	notify(q.keeper.wake)
	return never
}

// store seals first, so that every holder that uploads the segment uploads the same bytes.
func (q *Quorum) store(ctx context.Context, id segment.ID) error {
	s, err := q.cfg.Store.Seal(ctx, id)
	switch {
	case err != nil:
		q.keeper.pauseUploads()
		return err
	case s.State != metadata.Sealed:
		return nil
	case s.LiveBytes == 0:
		return q.cfg.Store.ForgetUnused(ctx, id)
	}
	data, _, err := q.assemble(ctx, s)
	if err != nil {
		return q.unlessFinished(ctx, id, err)
	}
	if err := q.cfg.Bucket.Put(ctx, id.Key(), data); err != nil {
		q.keeper.pauseUploads()
		return err
	}
	if err := q.cfg.Store.Finish(ctx, s, metadata.Stored); !errors.Is(err, metadata.ErrFenced) {
		return err
	}
	return nil
}

// unlessFinished drops an error about copies that were only missing because another holder had stored the segment.
func (q *Quorum) unlessFinished(ctx context.Context, id segment.ID, err error) error {
	if known, lookErr := q.cfg.Store.Segments(ctx, id); lookErr == nil && !known[id].State.Spooled() {
		return nil
	}
	return err
}

// pauseUploads keeps a failure that is no fault of one segment from being repeated for the whole backlog.
func (k *keeper) pauseUploads() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.upload.next = time.Now().Add(retryAfter)
}
