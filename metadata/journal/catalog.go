package journal

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
)

// deletedTopicExpiry is how long a purged topic's row stays, so that other processes learn of the purge. A process that has
// not refreshed for a tenth of that time could miss one, so it reads all topics again.
const deletedTopicExpiry = time.Hour

const selectTopicsVersion = `SELECT topics_version FROM cluster WHERE one`

const keptSince = `coalesce(extract(epoch FROM kept_since) * 1000, 0)::bigint`

const selectChangedTopics = `
SELECT id, name, version, replication_factor, configs, partition_ids, shards, deleted_at IS NOT NULL, ` + keptSince + `, ` + mirrorColumns + `
FROM topics WHERE version > $1 ORDER BY version`

const purgeDeletedTopics = `
DELETE FROM topics
WHERE id = ANY (ARRAY(SELECT id FROM topics WHERE deleted_at < now() - $1::interval FOR UPDATE SKIP LOCKED))`

// A Topic is one version of a topic. It is never modified: a change to the topic makes a new Topic.
type Topic struct {
	ID                [16]byte
	Name              string
	ReplicationFactor int16
	Configs           topicconfig.Overrides
	Settings          topicconfig.Settings
	Partitions        []ledger.Partition
	KeptSince         int64 // When the topic was deleted, in milliseconds, if it is kept. Otherwise 0.
	Mirror            Mirror

	version int64
	deleted bool
}

// Topics reads topics from this process's copy of them, and changes them in Postgres.
type Topics struct {
	pool  *pg.Pool
	views *Views
}

// NewTopics returns a Topics whose copy the views' refreshes keep up to date.
func NewTopics(pool *pg.Pool, views *Views) *Topics { return &Topics{pool: pool, views: views} }

// The catalog is this process's copy of the topics. Only refreshes change it.
type catalog struct {
	mu        sync.RWMutex
	version   int64
	confirmed time.Time // When the latest refresh that succeeded began.
	byName    map[string]*Topic
	byID      map[[16]byte]*Topic
	kept      map[[16]byte]*Topic // The deleted topics that can be undeleted. They are in neither of the maps above.
}

type catalogRefresh struct {
	began        time.Time
	from, newest int64
	changed      []*Topic
}

func (c *catalog) queueRefresh(db *pg.Pipeline) *catalogRefresh {
	r := &catalogRefresh{began: time.Now()}
	c.mu.RLock()
	// Round(0) makes this use the wall clock, which unlike the monotonic clock runs on while the machine sleeps.
	if time.Since(c.confirmed.Round(0)) < deletedTopicExpiry/10 {
		r.from = c.version
	}
	c.mu.RUnlock()

	pg.ScanRow(db.Queue(selectTopicsVersion), &r.newest)
	var t Topic
	var ids []int64
	var shards []int16
	dest := []any{&t.ID, &t.Name, &t.version, &t.ReplicationFactor, &t.Configs, &ids, &shards, &t.deleted, &t.KeptSince}
	pg.EachRow(db.Queue(selectChangedTopics, r.from), append(dest, t.Mirror.columns()...), func() error {
		t.Settings, t.Partitions = t.Configs.Settings(), partitionsOf(ids, shards)
		r.changed = append(r.changed, new(t))
		t = Topic{}
		return nil
	})
	return r
}

func partitionsOf(ids []int64, shards []int16) []ledger.Partition {
	partitions := make([]ledger.Partition, len(ids))
	for i, id := range ids {
		partitions[i] = ledger.Partition{ID: ledger.PartitionID(id), Shard: ledger.Shard(shards[i])}
	}
	return partitions
}

func (c *catalog) apply(r *catalogRefresh) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.newest < r.from {
		c.version = 0 // The database has gone back in time, as after a restore. The next refresh reads all topics.
		return
	}
	if r.from == 0 {
		c.byName, c.byID, c.kept = map[string]*Topic{}, map[[16]byte]*Topic{}, map[[16]byte]*Topic{}
	}
	c.version, c.confirmed = r.newest, r.began
	for _, t := range r.changed {
		c.version = max(c.version, t.version)
		c.remove(t.ID)
		if !t.deleted {
			c.byName[t.Name], c.byID[t.ID] = t, t
		} else if t.Kept() {
			c.kept[t.ID] = t
		}
	}
}

// remove forgets a topic. A refresh shows only each topic's last change, so another topic may already have taken over its name.
func (c *catalog) remove(id [16]byte) {
	if old := c.byID[id]; old != nil && c.byName[old.Name] == old {
		delete(c.byName, old.Name)
	}
	delete(c.byID, id)
	delete(c.kept, id)
}

// Confirm waits until the topics have been brought up to date by a refresh that began after since.
func (ts *Topics) Confirm(ctx context.Context, since time.Time) error {
	return ts.views.refreshUntil(ctx, func() bool {
		ts.views.catalog.mu.RLock()
		defer ts.views.catalog.mu.RUnlock()
		return ts.views.catalog.confirmed.After(since)
	})
}

// ByName returns the topic of that name as this process knows it, or nil.
func (ts *Topics) ByName(name string) *Topic {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	return ts.views.catalog.byName[name]
}

// ByID returns the topic with that id as this process knows it, or nil.
func (ts *Topics) ByID(id [16]byte) *Topic {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	return ts.views.catalog.byID[id]
}

// All returns every topic that this process knows, sorted by name.
func (ts *Topics) All() []*Topic {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	return slices.SortedFunc(maps.Values(ts.views.catalog.byID), func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
}

// Version returns a number that changes whenever this process learns of a change to any topic.
func (ts *Topics) Version() int64 {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	return ts.views.catalog.version
}

// QueueDeletedTopicExpiry queues the removal of the rows of topics that were purged more than deletedTopicExpiry ago.
func QueueDeletedTopicExpiry(tx *pg.Pipeline) { tx.Queue(purgeDeletedTopics, deletedTopicExpiry) }
