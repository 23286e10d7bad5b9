package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
)

// Lag returns how many offsets a table has yet to take, given the logs of its topic's partitions. It leaves out those that have
// expired, and those from an open transaction on.
func (v Version) Lag(logs []ledger.Log) (lag ledger.Offset) {
	for i, log := range logs {
		next := log.Start
		if i < len(v.Next) {
			next = max(next, v.Next[i])
		}
		lag += ledger.Distance(next, log.Stable())
	}
	return lag
}

const selectPartitions = `
SELECT id, partition_ids, shards FROM (SELECT * FROM topics WHERE id = ANY ($1) OFFSET 0) AS t WHERE deleted_at IS NULL`

// Logs reads the logs of the tables' topics, by topic id, and leaves out the deleted topics. It is for a process that keeps no views.
func (s *Store) Logs(ctx context.Context, tables []Table) (map[[16]byte][]ledger.Log, error) {
	var topics [][16]byte
	for _, t := range tables {
		topics = append(topics, t.TopicID)
	}
	var topic [16]byte
	var ids []ledger.PartitionID
	var shards []ledger.Shard
	partitions, used := map[[16]byte][]ledger.Partition{}, map[ledger.Shard]bool{}
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectPartitions, topics), []any{&topic, &ids, &shards}, func() error {
		for i, id := range ids {
			partitions[topic], used[shards[i]] = append(partitions[topic], ledger.Partition{ID: id, Shard: shards[i]}), true
		}
		return nil
	})
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	views, err := journal.ReadViews(ctx, s.pool, slices.Collect(maps.Keys(used)))
	if err != nil {
		return nil, err
	}
	logs := map[[16]byte][]ledger.Log{}
	for topic, all := range partitions {
		for _, p := range all {
			log, exists := views[p.Shard].Log(p.ID)
			if !exists { // The topic has just been deleted.
				delete(logs, topic)
				break
			}
			logs[topic] = append(logs[topic], log)
		}
	}
	return logs, nil
}
