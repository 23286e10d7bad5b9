package compactor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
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
		incarnation := c.store.Incarnation.ID()
		dead, err := c.store.Compaction.DeadSegments(ctx, c.cfg.DeleteGrace, deletionsAtOnce)
		if err != nil {
			return err
		}
		gone, err := c.delete(ctx, dead, "dead", incarnation)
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
// It also sees to the appends that were never committed, by having their segments rewritten.
func (c *compactor) deleteOrphans(ctx context.Context) error {
	age := max(c.cfg.wait(sweepWait), c.cfg.DeleteGrace)
	if due, err := c.store.Compaction.StartSweep(ctx, age); err != nil || !due {
		return err
	}
	var old []segment.ID
	var sizes []int64
	var undeleted error // A failure to delete one object must not stop the deletion of those listed after it.
	sweep := func() error {
		incarnation := c.store.Incarnation.ID()
		orphans, err := c.store.Compaction.FenceOrphans(ctx, old)
		if err != nil {
			return err
		}
		_, err = c.delete(ctx, orphans, "orphan", incarnation)
		undeleted = cmp.Or(undeleted, err, c.store.Compaction.RewriteOverlong(ctx, old, sizes))
		old, sizes = nil, nil
		return nil
	}
	for object, err := range c.bucket.List(ctx, segment.Folder) {
		if id, ours := segment.ParseKey(object.Key); ours && time.Since(object.Modified) > age {
			old, sizes = append(old, id), append(sizes, object.Size)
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

// delete is the only function that removes a segment from the bucket. It first waits until the archive has the changes that freed
// the segments, so that a restore never needs one of them. That wait always writes to the archive, which a database that is behind
// it cannot do. So a copy of the database cannot delete what only the original knows of.
//
// incarnation is the one in which Postgres said that the segments were free. A later one may have lost those changes.
func (c *compactor) delete(ctx context.Context, ids []segment.ID, kind string, incarnation int64) (gone []segment.ID, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	if err := cluster.CheckCounter(ctx, c.store.Binding, c.bucket); err != nil {
		return nil, err
	}
	if err := c.awaitArchive(ctx); err != nil {
		return nil, err
	}
	if c.store.Incarnation.ID() != incarnation {
		return nil, fmt.Errorf("%w: Postgres was restarted or replaced", metadata.ErrConflict)
	}
	defer c.reserve.Doubt() // The archiver, which may be another process, can have spent some of it.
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
