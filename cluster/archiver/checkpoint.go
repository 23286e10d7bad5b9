package archiver

import (
	"cmp"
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
	scan *job[struct{}]
	id   int64
	base archive.Number
	// parts counts the parts whose writes have begun. The scan and the rounds both add some, and any that fails ends the checkpoint.
	parts atomic.Int64

	restarts bool        // The chain is broken, and no increment can be written without it.
	frees    atomic.Bool // It restarts the chain, and a deletion waits for that.
	offered  bool        // An increment that names it may be in the bucket.
}

func (c *checkpoint) name() archive.Checkpoint {
	return archive.Checkpoint{ID: c.id, Base: c.base, Parts: int(c.parts.Load())}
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
		return nil, errNeedsCheckpoint
	}
	switch c := t.checkpoint; {
	case c == nil:
		return nil, nil
	case !c.scan.finished() && c.restarts:
		c.frees.Store(r.Frees)
		return nil, cmp.Or(t.drain(ctx, r), errNeedsCheckpoint)
	case !c.scan.finished():
		return nil, nil
	case c.scan.err == nil:
		return new(c.name()), nil
	case c.restarts:
		return nil, t.failRestart(ctx, c.scan.err)
	default:
		t.dropCheckpoint(ctx)
		t.rest("write a checkpoint", c.scan.err)
		return nil, nil
	}
}

// drain writes the round's changes as a part of the checkpoint that restarts the chain. If they were all left to the increment that
// names it, a busy cluster would make them too many before any scan could end.
func (t *term) drain(ctx context.Context, r snapshot.Round) error {
	if r.Backlog == 0 && !r.NewEntries {
		return nil
	}
	changes, err := t.readChanges(ctx, r)
	if err != nil {
		return err
	}
	t.pace.Reserve()
	header := archive.PartHeader{Cluster: changes.Cluster, Schema: changes.Schema, Changes: true}
	if err := t.writePart(ctx, t.checkpoint, archive.Part{PartHeader: header, Sections: changes.Sections}); err != nil {
		return t.failRestart(ctx, err)
	}
	t.unvacuumed += r.Backlog
	return t.lease.Drain(ctx, changes)
}

// failRestart abandons the checkpoint that restarts the chain, and returns the round's error.
func (t *term) failRestart(ctx context.Context, cause error) error {
	t.dropCheckpoint(ctx)
	t.knownAt = time.Time{}
	return fmt.Errorf("write a checkpoint: %w", cause)
}

func (t *term) startCheckpoint(ctx context.Context, base archive.Number, restarts, frees bool) {
	c := &checkpoint{id: archive.NewID(), base: base, restarts: restarts}
	c.frees.Store(frees)
	c.scan = startJob(ctx, t, func(ctx context.Context) (struct{}, error) { return struct{}{}, t.copyRows(ctx, c) })
	t.checkpoint = c
}

// dropCheckpoint abandons the term's checkpoint, if it has one. Its parts are deleted unless an increment may name it.
func (t *term) dropCheckpoint(ctx context.Context) {
	c := t.checkpoint
	if c == nil {
		return
	}
	t.checkpoint = nil
	c.scan.cancel()
	t.jobs.Go(func() {
		<-c.scan.done
		if !c.offered {
			t.deleteParts(ctx, c.name())
		}
	})
}

// copyRows copies all rows to the bucket, and holds one part in memory at a time.
func (t *term) copyRows(ctx context.Context, c *checkpoint) error {
	scan, err := t.store.Scan(ctx)
	if err != nil {
		return err
	}
	for first := true; !scan.Done(); first = false {
		if !first && !c.restarts && !pause.For(ctx, t.limits.partPause) {
			return ctx.Err()
		}
		part, err := scan.Next(ctx, t.limits.partBytes)
		if err != nil {
			return err
		}
		if err := t.writePart(ctx, c, part); err != nil {
			return err
		}
	}
	return nil
}

// writePart stores a part under the checkpoint's next index. After an error the checkpoint has a hole, and must be abandoned.
func (t *term) writePart(ctx context.Context, c *checkpoint, part archive.Part) error {
	part.Checkpoint, part.Base, part.Index = c.id, c.base, int(c.parts.Add(1)-1)
	body, err := part.Encode()
	if err != nil {
		return err
	}
	return t.create(ctx, part.Key(), body, c.frees.Load())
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
