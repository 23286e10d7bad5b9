package journal

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
)

const (
	// topicsPerCommit is the most changes in one commit. It bounds how long one request holds the lock on all topics.
	topicsPerCommit = 1000
	// topicCommitTimeout bounds each commit, and the refresh that follows the last one.
	topicCommitTimeout = 9 * time.Second
)

// The cluster's row is the lock on all topics. Versions are issued under it, so they commit in order, and a reader that has seen one
// version has seen all before it.
const lockTopics = `
UPDATE cluster SET topics_version = topics_version + $1 WHERE one
RETURNING topics_version - $1, next_partition_id, live_partitions`

const countPartitions = `UPDATE cluster SET next_partition_id = $1, live_partitions = $2 WHERE one`

const selectSimilarName = `
SELECT coalesce((SELECT name FROM topics WHERE replace(name, '.', '_') = replace($1, '.', '_') AND deleted_at IS NULL), '')`

// selectTopic leaves out a purged topic by its having no partitions. A condition on deleted_at could make the planner walk the
// whole of the index topics_name.
const selectTopic = `
SELECT name, version, configs, partition_ids, shards, ` + keptSince + `, ` + mirrorColumns + `
FROM topics WHERE id = $1 AND cardinality(shards) > 0`

// Change makes the changes, many to a commit, and sets the Err of each one that fails. With dryRun it only finds out which would
// fail. Before it returns, it waits for a refresh that brings the changes into this process's own copy of the topics.
func (ts *Topics) Change(ctx context.Context, changes []TopicChange, dryRun bool) {
	var pending []*TopicChange
	for i := range changes {
		if changes[i].Err == nil {
			pending = append(pending, &changes[i])
		}
	}
	var changed bool
	for len(pending) > 0 {
		n := min(len(pending), topicsPerCommit)
		err := ts.commitTopics(ctx, pending[:n], dryRun)
		if err != nil && !errors.Is(err, pg.ErrRollBack) {
			// The later commits are not tried, because each could take as long to fail.
			for _, change := range pending {
				change.Err = err
			}
			return
		}
		changed, pending = changed || err == nil, pending[n:]
	}
	if changed {
		ctx, cancel := context.WithTimeout(ctx, topicCommitTimeout)
		defer cancel()
		_ = ts.Confirm(ctx, time.Now()) // If this fails the changes still stand, and the next refresh brings them.
	}
}

// A topicCommit is a transaction that holds the lock on all topics.
type topicCommit struct {
	*pg.Pipeline
	version                       int64 // The version of the change that is being applied. No two topics share one.
	nextPartition, livePartitions int64

	topics  map[[16]byte]*Topic // The existing topics that are to change.
	names   map[string]string   // The names that a new topic's could collide with, by topicconfig.NameKey.
	entries ledger.Entries

	revived, promoted []ledger.Partition

	upgraded     bool // No process of the first release can be running.
	keepsDeleted bool // Deleted topics are kept, so that they can be undeleted.
	forgets      bool // A topic is deleted or undeleted.
}

func (ts *Topics) commitTopics(ctx context.Context, changes []*TopicChange, dryRun bool) error {
	ctx, cancel := context.WithTimeout(ctx, topicCommitTimeout)
	defer cancel()
	return ts.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		c := &topicCommit{Pipeline: tx, topics: map[[16]byte]*Topic{}, names: map[string]string{}, entries: ledger.Entries{}}
		tx.Remembering(func() {
			pg.ScanRow(tx.Queue(lockTopics, len(changes)), &c.version, &c.nextPartition, &c.livePartitions)
		})
		tx.QueueStamp()
		pg.ScanRow(tx.Queue(selectKeepsDeleted), &c.keepsDeleted)
		pg.ScanRow(tx.Queue(selectUpgraded), &c.upgraded)
		for _, change := range changes {
			c.queueRead(change)
		}
		if err := tx.Send(ctx); err != nil {
			return err
		}
		// The topics' rows are locked in the order of their versions, as in QueueTopicLocks, so that the two cannot deadlock.
		slices.SortStableFunc(changes, func(a, b *TopicChange) int { return cmp.Compare(c.versionOf(a.ID), c.versionOf(b.ID)) })
		tx.Draft().Move(topicsChain, c.version, c.version+int64(len(changes)))
		var changed bool
		for _, change := range changes {
			c.version++
			tx.Remembering(func() { change.Err = change.apply(c) })
			if change.vital && change.Err != nil {
				return change.Err
			}
			changed = changed || change.Err == nil
		}
		if dryRun || !changed {
			return pg.ErrRollBack
		}
		return ts.recordPartitions(ctx, c)
	})
}

// queueRead queues a read of what a change depends on: the topic, and any name that collides with its new one. The read
// follows the lock on all topics, so what it finds cannot change.
func (c *topicCommit) queueRead(change *TopicChange) {
	if change.newName != "" {
		var similar string
		pg.EachRow(c.Queue(selectSimilarName, change.newName), []any{&similar}, func() error {
			c.names[topicconfig.NameKey(change.newName)] = similar
			return nil
		})
	}
	if change.creates {
		return
	}
	var t Topic
	var ids []int64
	var shards []int16
	dest := append([]any{&t.Name, &t.version, &t.Configs, &ids, &shards, &t.KeptSince}, t.Mirror.columns()...)
	pg.EachRow(c.Queue(selectTopic, change.ID), dest, func() error {
		t.Partitions, t.deleted = partitionsOf(ids, shards), t.Kept()
		c.topics[change.ID] = &t
		return nil
	})
}

func (c *topicCommit) versionOf(id [16]byte) int64 {
	if t := c.topics[id]; t != nil {
		return t.version
	}
	return 0
}

// recordPartitions counts the partitions that were created, deleted or undeleted, and appends their entries to the journal.
func (ts *Topics) recordPartitions(ctx context.Context, c *topicCommit) error {
	if len(c.entries)+len(c.revived)+len(c.promoted) == 0 {
		return nil
	}
	c.Remembering(func() { c.Queue(countPartitions, c.nextPartition, c.livePartitions) })
	if c.forgets {
		// A deleted topic may come back, and any producer may then write to it from the middle of its sequence. So every
		// producer id issued so far counts as one whose state may have been forgotten.
		c.Remembering(func() { c.Queue(forgetProducersThrough, int64(math.MaxInt64)) })
	}
	n := needs{}
	for shard := range c.entries {
		n.of(shard)
	}
	for _, p := range slices.Concat(c.revived, c.promoted) {
		shard := n.of(p.Shard)
		shard.Partitions = append(shard.Partitions, p.ID)
	}
	locked, err := ts.views.lock(ctx, c.Pipeline, n)
	if err != nil {
		return err
	}
	if err := errors.Join(c.revive(locked), c.promote(locked)); err != nil {
		return err
	}
	return locked.append(c.Pipeline, c.entries)
}
