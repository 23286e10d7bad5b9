package compactor

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/silt/silt/compactor/plan"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

const purgeTask = "purge deleted topics"

// recordWindow stores the undelete window, for gateways and commands to read. Only the compactor that has shard 0 does this, and
// only that one purges. So the window that is shown is the one that is applied, even if compactors differ.
func (c *compactor) recordWindow(ctx context.Context) error {
	if !c.owns(0) {
		return nil
	}
	return c.store.Topics.SetUndeleteWindow(ctx, max(c.cfg.UndeleteWindow, 0))
}

// purge gives up the deleted topics that have outlived the undelete window. Retention then drops their rows.
func (c *compactor) purge(ctx context.Context) error {
	if err := c.recordWindow(ctx); err != nil || !c.owns(0) {
		return err
	}
	var kept []plan.Kept
	names := map[[16]byte]string{}
	for _, t := range c.store.Topics.Kept() {
		kept, names[t.ID] = append(kept, plan.Kept{ID: t.ID, Since: t.KeptSince, Partitions: len(t.Partitions)}), t.Name
	}
	if len(kept) == 0 {
		return nil
	}
	now, err := c.store.Now(ctx)
	if err != nil {
		return err
	}
	var changes []journal.TopicChange
	for _, k := range plan.Purges(kept, c.cfg.UndeleteWindow.Milliseconds(), now) {
		changes = append(changes, journal.Purge(k.ID, k.Since))
	}
	c.store.Topics.Change(ctx, changes, false)
	for _, change := range changes {
		if change.Err == nil {
			c.log.Info("purged a deleted topic", "topic", names[change.ID], "id", uuid.UUID(change.ID))
		} else if !errors.Is(change.Err, metadata.ErrNotFound) { // Somebody has just undeleted it, or purged it.
			err = change.Err
		}
	}
	return err
}
