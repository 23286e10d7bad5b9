package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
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

const insertTopic = `
INSERT INTO topics (id, name, version, replication_factor, configs, partition_ids, shards)
VALUES ($1, $2, $3, $4, coalesce($5::jsonb, '{}'), $6, $7)`

const appendPartitions = `
UPDATE topics SET version = $2, partition_ids = partition_ids || $3::bigint[], shards = shards || $4::smallint[] WHERE id = $1`

const updateConfigs = `UPDATE topics SET version = $2, configs = coalesce($3::jsonb, '{}') WHERE id = $1`

const lockTopicVersions = `SELECT count(*) FROM (SELECT FROM topics WHERE version = ANY ($1) ORDER BY version FOR SHARE) AS unchanged`

// QueueTopicLocks locks topics so that they cannot change until tx ends. Call check once tx is sent: it fails with ErrConflict if
// one of them had already changed from the given version.
func QueueTopicLocks(tx *pg.Pipeline, topics []*Topic) (check func() error) {
	versions := map[int64]bool{}
	for _, t := range topics {
		versions[t.version] = true
	}
	var unchanged int
	if len(versions) > 0 {
		pg.ScanRow(tx.Queue(lockTopicVersions, slices.Collect(maps.Keys(versions))), &unchanged)
	}
	return func() error {
		if unchanged < len(versions) {
			return fmt.Errorf("%w: a topic has changed", pg.ErrConflict)
		}
		return nil
	}
}

// A TopicChange is one change to one topic, for Topics.Change to make.
type TopicChange struct {
	ID [16]byte
	// Err is why the change was not made. Topics.Change skips a change whose Err is already set.
	Err error

	creates bool
	vital   bool   // If it is refused, so is the whole commit.
	newName string // The name that the change gives the topic, if it creates or undeletes one.
	// apply queues the change's statements, or returns why it is refused and queues nothing.
	apply func(*topicCommit) error
}

// A NewTopic is a topic to be created. The caller has checked that its name and configs are valid.
type NewTopic struct {
	Name              string
	Partitions        int
	ReplicationFactor int16
	Configs           topicconfig.Overrides
}

// Creation returns the change that creates a topic. The change's ID is the new topic's id.
func Creation(t NewTopic) TopicChange {
	id := [16]byte(uuid.New())
	return TopicChange{ID: id, creates: true, newName: t.Name, apply: func(c *topicCommit) error {
		if err := c.checkName(t.Name); err != nil {
			return err
		}
		ids, shards, err := c.newPartitions(0, t.Partitions)
		if err != nil {
			return err
		}
		c.names[topicconfig.NameKey(t.Name)] = t.Name
		c.Queue(insertTopic, id, t.Name, c.version, t.ReplicationFactor, t.Configs, ids, shards)
		return nil
	}}
}

// checkName fails if a topic has the name, or one that collides with it.
func (c *topicCommit) checkName(name string) error {
	switch similar := c.names[topicconfig.NameKey(name)]; {
	case similar == name:
		return fmt.Errorf("topic '%s' %w", name, ErrTopicExists)
	case similar != "":
		return fmt.Errorf("topic '%s' %w, '%s'", name, ErrNameCollides, similar)
	}
	return nil
}

// checkRoom fails if the cluster cannot have n more partitions.
func (c *topicCommit) checkRoom(n int) error {
	if c.livePartitions+int64(n) > maxClusterPartitions {
		return fmt.Errorf("%w: a cluster can have %d", ErrTooManyPartitions, maxClusterPartitions)
	}
	return nil
}

// changeOf returns a change to a topic that must exist. apply must update t too, so that a later change in the same commit sees it.
func changeOf(id [16]byte, apply func(c *topicCommit, t *Topic) error) TopicChange {
	return TopicChange{ID: id, apply: func(c *topicCommit) error {
		t := c.topics[id]
		if t == nil || t.deleted {
			return fmt.Errorf("topic %w", pg.ErrNotFound)
		}
		return apply(c, t)
	}}
}

// Growth returns the change that adds partitions to a topic until it has count of them.
func Growth(id [16]byte, count int) TopicChange {
	return changeOf(id, func(c *topicCommit, t *Topic) error {
		if t.Mirrored() {
			return fmt.Errorf("topic '%s' %w", t.Name, ErrMirrored)
		}
		return c.grow(id, t, count)
	})
}

func (c *topicCommit) grow(id [16]byte, t *Topic, count int) error {
	ids, shards, err := c.newPartitions(len(t.Partitions), count)
	if err != nil {
		return err
	}
	t.Partitions = append(t.Partitions, partitionsOf(ids, shards)...)
	c.Queue(appendPartitions, id, c.version, ids, shards)
	return nil
}

// Reconfiguration returns the change that replaces a topic's configs with what edit makes of them.
func Reconfiguration(id [16]byte, edit func(topicconfig.Overrides) (topicconfig.Overrides, error)) TopicChange {
	return changeOf(id, func(c *topicCommit, t *Topic) error {
		configs, err := edit(t.Configs)
		if err != nil {
			return err
		}
		t.Configs = configs
		c.Queue(updateConfigs, id, c.version, configs)
		return nil
	})
}

// newPartitions issues the ids of the partitions that take a topic from have to want, and deals them to the shards in turn.
func (c *topicCommit) newPartitions(have, want int) (ids []int64, shards []int16, _ error) {
	n := want - have
	switch {
	case n <= 0:
		return nil, nil, fmt.Errorf("%w: the topic already has %d", ErrNotMorePartitions, have)
	case want > maxTopicPartitions:
		return nil, nil, fmt.Errorf("%w: a topic can have %d", ErrTooManyPartitions, maxTopicPartitions)
	}
	if err := c.checkRoom(n); err != nil {
		return nil, nil, err
	}
	ids, shards = make([]int64, n), make([]int16, n)
	for i := range n {
		ids[i] = c.nextPartition + int64(i)
		shards[i] = int16(ids[i] % ledger.Shards)
		e := c.entries.Of(ledger.Shard(shards[i]))
		e.Created = append(e.Created, ledger.PartitionID(ids[i]))
	}
	c.nextPartition += int64(n)
	c.livePartitions += int64(n)
	return ids, shards, nil
}

// Create creates one topic and returns its id.
func (ts *Topics) Create(ctx context.Context, t NewTopic) ([16]byte, error) {
	changes := []TopicChange{Creation(t)}
	ts.Change(ctx, changes, false)
	return changes[0].ID, changes[0].Err
}
