package archiver

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/snapshot"
)

// cleanUpTimeout bounds the deletion of an abandoned checkpoint's parts.
const cleanUpTimeout = time.Second

// A checkpoint is written beside the rounds. It counts only once an increment names it.
type checkpoint struct {
	*job[archive.Checkpoint]
	restarts bool        // The chain is broken, and no increment can be written without it.
	frees    atomic.Bool // It restarts the chain, and a deletion waits for that.
	offered  bool        // An increment that names it may be in the bucket.
}

// completeCheckpoint returns the checkpoint that the round's increment is to name, if any. If the chain is broken, it sees to it
// that one is written, and fails with errNeedsCheckpoint until that is complete.
func (t *term) completeCheckpoint(ctx context.Context, r snapshot.Round) (*archive.Checkpoint, error) {
	if r.Broken && (t.checkpoint == nil || !t.checkpoint.restarts) {
		t.dropCheckpoint(ctx)
		// The notes are discarded even if the bucket turns out to be down, so that they do not pile up.
		if err := t.lease.GiveUp(ctx); err != nil {
			return nil, err
		}
		if err := t.checkNewest(ctx, r.Progress); err != nil {
			return nil, err
		}
		t.startCheckpoint(ctx, r.Number, true, r.Frees)
	}
	switch c := t.checkpoint; {
	case c == nil:
		return nil, nil
	case !c.finished() && c.restarts:
		c.frees.Store(r.Frees)
		return nil, errNeedsCheckpoint
	case !c.finished():
		return nil, nil
	case c.err == nil:
		return &c.result, nil
	case c.restarts:
		t.checkpoint, t.knownAt = nil, time.Time{}
		return nil, fmt.Errorf("write a checkpoint: %w", c.err)
	default:
		t.checkpoint = nil
		t.rest("write a checkpoint", c.err)
		return nil, nil
	}
}

func (t *term) startCheckpoint(ctx context.Context, base archive.Number, restarts, frees bool) {
	c := &checkpoint{restarts: restarts}
	c.frees.Store(frees)
	c.job = startJob(ctx, t, func(ctx context.Context) (archive.Checkpoint, error) {
		written, err := t.writeParts(ctx, c, base)
		if err != nil {
			t.deleteParts(ctx, written)
		}
		return written, err
	})
	t.checkpoint = c
}

// dropCheckpoint abandons the term's checkpoint, if it has one. Its parts are deleted unless an increment may name it.
func (t *term) dropCheckpoint(ctx context.Context) {
	c := t.checkpoint
	if c == nil {
		return
	}
	t.checkpoint = nil
	c.cancel()
	t.jobs.Go(func() {
		<-c.done
		if c.err == nil && !c.offered { // A job that fails deletes its own parts.
			t.deleteParts(ctx, c.result)
		}
	})
}

// writeParts copies all rows to the bucket, and holds one part in memory at a time. After an error it returns the parts that it may
// have written.
func (t *term) writeParts(ctx context.Context, c *checkpoint, base archive.Number) (archive.Checkpoint, error) {
	written := archive.Checkpoint{Base: base}
	scan, err := t.store.Scan(ctx, base)
	if err != nil {
		return written, err
	}
	for !scan.Done() {
		if written.Parts > 0 && !c.restarts && !pause.For(ctx, t.limits.partPause) {
			return written, ctx.Err()
		}
		part, err := scan.Next(ctx, t.limits.partBytes)
		if err != nil {
			return written, err
		}
		body, err := part.Encode()
		if err != nil {
			return written, err
		}
		written.ID = part.Checkpoint
		written.Parts++
		if err := t.create(ctx, part.Key(), body, c.frees.Load()); err != nil {
			return written, err
		}
	}
	return written, nil
}

// deleteParts deletes an abandoned checkpoint, so that repeated failures do not fill the bucket. If it fails, the parts become
// obsolete with the next checkpoint.
func (t *term) deleteParts(ctx context.Context, c archive.Checkpoint) {
	if c.Parts == 0 {
		return
	}
	keys := make([]string, c.Parts)
	for i := range keys {
		keys[i] = c.Part(i).Key()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	_, _ = t.cfg.Bucket.Delete(ctx, keys)
}
