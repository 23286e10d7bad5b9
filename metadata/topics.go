package metadata

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
)

// Limits on partitions, which bound the views and the largest Metadata answer.
const (
	maxTopicPartitions   = 100_000
	maxClusterPartitions = 1_000_000
)

// Reasons to refuse a change to a topic.
var (
	ErrTopicExists       = errors.New("already exists")
	ErrNameCollides      = errors.New("collides with an existing topic")
	ErrNotMorePartitions = errors.New("partitions can only be added")
	ErrTooManyPartitions = errors.New("too many partitions")
)

// Versions are dealt under this row's lock, so they commit in order and a reader that has seen one has seen all before it.
const lockTopics = `
UPDATE cluster SET topics_version = topics_version + 1 WHERE one
RETURNING topics_version, next_partition_id, live_partitions`

const countPartitions = `
UPDATE cluster SET next_partition_id = next_partition_id + greatest($1::bigint, 0), live_partitions = live_partitions + $1
WHERE one`

const selectSimilarName = `
SELECT coalesce((SELECT name FROM topics WHERE replace(name, '.', '_') = replace($1, '.', '_') AND deleted_at IS NULL), '')`

// Only a deleted topic has no partitions. Asking for deleted_at would tempt the planner to walk all of topics_name.
const selectTopic = `SELECT configs, partition_ids, shards FROM topics WHERE id = $1 AND cardinality(shards) > 0`

const insertTopic = `
INSERT INTO topics (id, name, version, replication_factor, configs, partition_ids, shards)
VALUES ($1, $2, $3, $4, coalesce($5::jsonb, '{}'), '{}', '{}')`

const appendPartitions = `
UPDATE topics SET version = $2, partition_ids = partition_ids || $3::bigint[], shards = shards || $4::smallint[] WHERE id = $1`

const updateConfigs = `UPDATE topics SET version = $2, configs = coalesce($3::jsonb, '{}') WHERE id = $1`

const markTopicDeleted = `
UPDATE topics SET version = $2, deleted_at = now(), partition_ids = '{}', shards = '{}' WHERE id = $1`

const lockTopicVersions = `SELECT count(*) FROM (SELECT FROM topics WHERE version = ANY ($1) FOR SHARE) AS unchanged`

// queueTopicLocks keeps topics as they are until tx ends. Once that is sent, check fails if one had changed already.
func queueTopicLocks(tx *session, topics []*Topic) (check func() error) {
	versions := map[int64]bool{}
	for _, t := range topics {
		versions[t.version] = true
	}
	var unchanged int
	if len(versions) > 0 {
		scanRow(tx.queue(lockTopicVersions, slices.Collect(maps.Keys(versions))), &unchanged)
	}
	return func() error {
		if unchanged < len(versions) {
			return fmt.Errorf("%w: a topic has changed", ErrFenced)
		}
		return nil
	}
}

// A topicChange is a transaction that holds the lock on all topics.
type topicChange struct {
	*session
	store                                  *Store
	version, nextPartition, livePartitions int64
}

var errDryRun = errors.New("dry run")

// changeTopics runs a change, or with dryRun only finds out whether it would succeed.
// This process's own catalog has the change by the time that it returns.
func (s *Store) changeTopics(ctx context.Context, dryRun bool, change func(*topicChange) error) error {
	err := transact(ctx, s.work, func(tx *session) error {
		c := &topicChange{session: tx, store: s}
		scanRow(tx.queue(lockTopics), &c.version, &c.nextPartition, &c.livePartitions)
		if err := change(c); err != nil || !dryRun {
			return err
		}
		return errDryRun
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	if err == nil {
		// The change stands even if this fails, and the next look brings it.
		_ = s.ConfirmTopics(ctx, time.Now())
	}
	return err
}

// load reads a topic as it is under the lock.
func (c *topicChange) load(ctx context.Context, id [16]byte) (*Topic, error) {
	var t *Topic
	var configs topicconfig.Overrides
	var ids []int64
	var shards []int16
	eachRow(c.queue(selectTopic, id), []any{&configs, &ids, &shards}, func() error {
		t = &Topic{Configs: configs, Partitions: partitionsOf(ids, shards)}
		return nil
	})
	if err := c.send(ctx); err != nil {
		return nil, err
	}
	if t == nil {
		return nil, fmt.Errorf("topic %w", ErrNotFound)
	}
	return t, nil
}

// addPartitions deals new partitions to the shards in turn.
func (c *topicChange) addPartitions(ctx context.Context, topic [16]byte, have, want int) error {
	n := want - have
	switch {
	case n <= 0:
		return fmt.Errorf("%w: the topic already has %d", ErrNotMorePartitions, have)
	case want > maxTopicPartitions:
		return fmt.Errorf("%w: a topic can have %d", ErrTooManyPartitions, maxTopicPartitions)
	case c.livePartitions+int64(n) > maxClusterPartitions:
		return fmt.Errorf("%w: a cluster can have %d", ErrTooManyPartitions, maxClusterPartitions)
	}
	ids, shards, entries := make([]int64, n), make([]int16, n), ledger.Entries{}
	for i := range n {
		ids[i] = c.nextPartition + int64(i)
		shards[i] = int16(ids[i] % ledger.Shards)
		e := entries.Of(ledger.Shard(shards[i]))
		e.Created = append(e.Created, ledger.PartitionID(ids[i]))
	}
	c.queue(countPartitions, n)
	c.queue(appendPartitions, topic, c.version, ids, shards)
	return c.record(ctx, entries)
}

// record appends entries that depend on nothing in the views.
func (c *topicChange) record(ctx context.Context, entries ledger.Entries) error {
	n := needs{}
	for shard := range entries {
		n.of(shard)
	}
	t, err := c.store.takeTurn(ctx, c.session, n)
	if err != nil {
		return err
	}
	return t.append(c.session, entries)
}

// A NewTopic is a topic to be created. Its name and configs are valid.
type NewTopic struct {
	Name              string
	Partitions        int
	ReplicationFactor int16
	Configs           topicconfig.Overrides
}

// CreateTopic creates a topic and returns its id.
func (s *Store) CreateTopic(ctx context.Context, t NewTopic, dryRun bool) ([16]byte, error) {
	id := [16]byte(uuid.New())
	return id, s.changeTopics(ctx, dryRun, func(c *topicChange) error {
		var similar string
		scanRow(c.queue(selectSimilarName, t.Name), &similar)
		switch err := c.send(ctx); {
		case err != nil:
			return err
		case similar == t.Name:
			return fmt.Errorf("topic '%s' %w", t.Name, ErrTopicExists)
		case similar != "":
			return fmt.Errorf("topic '%s' %w, '%s'", t.Name, ErrNameCollides, similar)
		}
		c.queue(insertTopic, id, t.Name, c.version, t.ReplicationFactor, t.Configs)
		return c.addPartitions(ctx, id, 0, t.Partitions)
	})
}

// GrowTopic adds partitions to a topic until it has count of them.
func (s *Store) GrowTopic(ctx context.Context, id [16]byte, count int, dryRun bool) error {
	return s.changeTopics(ctx, dryRun, func(c *topicChange) error {
		t, err := c.load(ctx, id)
		if err != nil {
			return err
		}
		return c.addPartitions(ctx, id, len(t.Partitions), count)
	})
}

// ConfigureTopic replaces a topic's configs with what edit makes of them.
func (s *Store) ConfigureTopic(
	ctx context.Context, id [16]byte, dryRun bool, edit func(topicconfig.Overrides) (topicconfig.Overrides, error),
) error {
	return s.changeTopics(ctx, dryRun, func(c *topicChange) error {
		t, err := c.load(ctx, id)
		if err != nil {
			return err
		}
		configs, err := edit(t.Configs)
		c.queue(updateConfigs, id, c.version, configs)
		return err
	})
}

// DeleteTopic deletes a topic. No batch commits to it afterwards, whatever its gateway believes.
func (s *Store) DeleteTopic(ctx context.Context, id [16]byte) error {
	return s.changeTopics(ctx, false, func(c *topicChange) error {
		t, err := c.load(ctx, id)
		if err != nil {
			return err
		}
		entries := ledger.Entries{}
		for _, p := range t.Partitions {
			e := entries.Of(p.Shard)
			e.Deleted = append(e.Deleted, p.ID)
		}
		c.queue(countPartitions, -len(t.Partitions))
		c.queue(markTopicDeleted, id, c.version)
		// Any producer may go on to a new topic of the same name in the middle of its sequence.
		c.queue(forgetProducersThrough, int64(math.MaxInt64))
		return c.record(ctx, entries)
	})
}
