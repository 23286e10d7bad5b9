package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
)

// A deleted topic is kept until it is undeleted or purged. Both happen under the lock on all topics, so only one of them can.

const markTopicKept = `UPDATE topics SET version = $2, deleted_at = 'infinity', kept_since = now() WHERE id = $1`

const markTopicUndeleted = `UPDATE topics SET version = $2, deleted_at = NULL, kept_since = NULL, name = $3 WHERE id = $1`

const markTopicPurged = `
UPDATE topics SET version = $2, deleted_at = now(), kept_since = NULL, partition_ids = '{}', shards = '{}' WHERE id = $1`

// A process of storage version 1 cannot read an entry that hides partitions, so nothing is kept while one may be alive.
const selectKeepsDeleted = `SELECT keep_for > '0' AND (SELECT version >= 2 FROM version_gate WHERE one) FROM undelete WHERE one`

const updateUndeleteWindow = `UPDATE undelete SET keep_for = $1 WHERE one`

const selectIsUndeleteWindow = `SELECT keep_for = $1 FROM undelete WHERE one`

// Deletion returns the change that deletes a topic. No batch commits to the topic afterwards, even through a gateway that has not
// yet learned of the deletion. If the cluster keeps deleted topics, the partitions are only hidden.
func Deletion(id [16]byte) TopicChange {
	return changeOf(id, func(c *topicCommit, t *Topic) error {
		c.livePartitions -= int64(len(t.Partitions))
		t.deleted, c.forgets = true, true
		if !c.keepsDeleted {
			c.purge(id, t)
			return nil
		}
		for _, p := range t.Partitions {
			e := c.entries.Of(p.Shard)
			e.Hidden = append(e.Hidden, p.ID)
		}
		c.Queue(markTopicKept, id, c.version)
		return nil
	})
}

// Purge returns the change that gives up a kept topic for good. since is the KeptSince that the caller saw. The change fails with
// ErrNotFound if the topic has been undeleted since then, even if it was deleted again.
func Purge(id [16]byte, since int64) TopicChange {
	return TopicChange{ID: id, apply: func(c *topicCommit) error {
		t := c.topics[id]
		if t == nil || !t.Kept() || t.KeptSince != since {
			return fmt.Errorf("deleted topic %w", pg.ErrNotFound)
		}
		c.purge(id, t)
		return nil
	}}
}

func (c *topicCommit) purge(id [16]byte, t *Topic) {
	for _, p := range t.Partitions {
		e := c.entries.Of(p.Shard)
		e.Deleted = append(e.Deleted, p.ID)
	}
	t.KeptSince = 0
	c.Queue(markTopicPurged, id, c.version)
	if t.Mirrored() {
		c.Queue(deleteMirrorRows, id)
	}
}

// Undeletion returns the change that brings a kept topic back under a name, which the caller has checked to be valid. It fails with
// ErrNotFound if the topic is not kept. Make it with Topics.ChangeOne.
func Undeletion(id [16]byte, name string) TopicChange {
	return TopicChange{ID: id, newName: name, apply: func(c *topicCommit) error {
		t := c.topics[id]
		if t == nil || !t.Kept() {
			return fmt.Errorf("deleted topic %w", pg.ErrNotFound)
		}
		if err := c.checkName(name); err != nil {
			return err
		}
		if err := c.checkRoom(len(t.Partitions)); err != nil {
			return err
		}
		c.livePartitions += int64(len(t.Partitions))
		c.names[topicconfig.NameKey(name)], c.revived, c.forgets = name, append(c.revived, t.Partitions...), true
		delete(c.topics, id) // An entry lists its revivals last, so nothing more may happen to the topic in this commit.
		c.Queue(markTopicUndeleted, id, c.version, name)
		return nil
	}}
}

// ChangeOne makes one change. Unlike Change it waits for no refresh, so an operator's store can call it.
func (ts *Topics) ChangeOne(ctx context.Context, change TopicChange) error {
	if err := ts.commitTopics(ctx, []*TopicChange{&change}, false); err != nil && !errors.Is(err, pg.ErrRollBack) {
		return err
	}
	return change.Err
}

// revive adds the revivals of the commit's undeleted partitions to its entries.
func (c *topicCommit) revive(locked *lockedShards) error {
	if !ledger.Revive(locked.scratch, c.entries, c.revived) {
		return fmt.Errorf("%w: a shard of the topic cannot be read", pg.ErrUnavailable)
	}
	return nil
}

// Kept reports whether the topic is deleted, and can still be undeleted.
func (t *Topic) Kept() bool { return t.KeptSince != 0 }

// Kept returns the deleted topics that can still be undeleted, as this process knows them.
func (ts *Topics) Kept() []*Topic {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	return slices.Collect(maps.Values(ts.views.catalog.kept))
}

// LiveOrKept returns the topic with that id as this process knows it, even if it is deleted and kept. Otherwise it returns nil.
func (ts *Topics) LiveOrKept(id [16]byte) *Topic {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	if t := ts.views.catalog.byID[id]; t != nil {
		return t
	}
	return ts.views.catalog.kept[id]
}

// SetUndeleteWindow records how long deleted topics are kept. It writes only if that is a change.
func (ts *Topics) SetUndeleteWindow(ctx context.Context, window time.Duration) error {
	var same bool
	db := ts.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectIsUndeleteWindow, window), &same)
	if err := db.Send(ctx); err != nil || same {
		return err
	}
	return ts.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(updateUndeleteWindow, window)
		return nil
	})
}
