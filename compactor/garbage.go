package compactor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/segment"
)

// deletionsAtOnce bounds the segments that are looked up in Postgres, and deleted, at a time.
const deletionsAtOnce = 5000

// collectGarbage runs a task that deletes objects. It then refills the reserve at once, before gateways use up the room that was freed.
func (c *compactor) collectGarbage(ctx context.Context, task string, do func(context.Context) error) {
	c.try(ctx, task, do)
	c.try(ctx, "keep a reserve in the bucket", c.fillReserve)
}

func (c *compactor) fillReserve(ctx context.Context) error {
	return c.reserve.Fill(ctx, c.stored.Load())
}

// deleteDead deletes the objects that no slice has referred to for the grace period. Only the compactor that has shard 0 does this.
// The segments' rows are deleted after the objects, so that after a crash the deletion is simply repeated.
func (c *compactor) deleteDead(ctx context.Context) error {
	for c.owns(0) {
		dead, err := c.store.Compaction.DeadSegments(ctx, c.cfg.DeleteGrace, deletionsAtOnce)
		if err != nil {
			return err
		}
		gone, err := c.delete(ctx, dead, "dead")
		if len(gone) > 0 {
			err = errors.Join(err, c.store.Compaction.ForgetSegments(ctx, gone))
		}
		if err != nil || len(dead) < deletionsAtOnce {
			return err
		}
	}
	return nil
}

// deleteOrphans deletes the objects that were uploaded and never committed. This is safe because FenceOrphans first makes Postgres
// refuse any late commit of them. It takes only old objects, but that is just to avoid failing writes that are still under way.
func (c *compactor) deleteOrphans(ctx context.Context) error {
	age := max(c.cfg.wait(sweepWait), c.cfg.DeleteGrace)
	if due, err := c.store.Compaction.StartSweep(ctx, age); err != nil || !due {
		return err
	}
	var old []segment.ID
	var undeleted error // A failure to delete one object must not stop the deletion of those listed after it.
	sweep := func() error {
		orphans, err := c.store.Compaction.FenceOrphans(ctx, old)
		old = nil
		if err != nil {
			return err
		}
		if _, err = c.delete(ctx, orphans, "orphan"); errors.Is(err, cluster.ErrDeletionStopped) {
			return err
		}
		undeleted = cmp.Or(undeleted, err)
		return nil
	}
	for object, err := range c.bucket.List(ctx, segment.Folder) {
		if id, ours := segment.ParseKey(object.Key); ours && time.Since(object.Modified) > age {
			old = append(old, id)
		}
		if err == nil && len(old) == deletionsAtOnce {
			err = sweep()
		}
		if err != nil {
			return err
		}
	}
	err := sweep()
	return cmp.Or(err, undeleted)
}

// delete is the only function that removes a segment from the bucket.
func (c *compactor) delete(ctx context.Context, ids []segment.ID, kind string) (gone []segment.ID, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	if err := cluster.BeginDeletion(ctx, c.store.Binding, c.bucket, c.reserve); err != nil {
		return nil, err
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = id.Key()
	}
	keys, err = c.bucket.Delete(ctx, keys)
	for _, key := range keys {
		id, _ := segment.ParseKey(key)
		gone = append(gone, id)
	}
	c.metrics.deleted.WithLabelValues(kind).Add(float64(len(gone)))
	return gone, err
}
