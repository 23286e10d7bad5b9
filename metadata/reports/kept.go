package reports

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const selectKeptTopics = `
SELECT id, name, partition_ids, (extract(epoch FROM kept_since) * 1000)::bigint, kept_since + (SELECT keep_for FROM undelete),
       (SELECT coalesce(sum((SELECT bytes FROM logs WHERE shard = p.shard AND partition_id = p.id)), 0)::bigint
        FROM unnest(partition_ids, shards) AS p (id, shard))
FROM topics WHERE kept_since IS NOT NULL ORDER BY kept_since DESC, name`

const selectAllUnfolded = `
SELECT j.entry FROM folds AS f, LATERAL (SELECT entry FROM journal WHERE shard = f.shard AND seq > f.mark OFFSET 0) AS j`

// A KeptTopic is a deleted topic that can still be undeleted.
type KeptTopic struct {
	ID         [16]byte
	Name       string
	Partitions int
	Bytes      int64
	Since      int64     // When it was deleted, in milliseconds.
	Until      time.Time // When a compactor may purge it.
}

// KeptTopics returns the deleted topics that are kept, the most recently deleted first.
func (s *Store) KeptTopics(ctx context.Context) (kept []KeptTopic, err error) {
	err = s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		var t KeptTopic
		var ids []int64
		indexOf := map[ledger.PartitionID]int{}
		pg.EachRow(tx.Queue(selectKeptTopics), []any{&t.ID, &t.Name, &ids, &t.Since, &t.Until, &t.Bytes}, func() error {
			for _, id := range ids {
				indexOf[ledger.PartitionID(id)] = len(kept)
			}
			t.Partitions = len(ids)
			kept = append(kept, t)
			return nil
		})
		if err := tx.Send(ctx); err != nil || len(kept) == 0 {
			return err
		}
		// A topic that was only just deleted has its newest slices in the journal.
		var packed []byte
		pg.EachRow(tx.Queue(selectAllUnfolded), []any{&packed}, func() error {
			// An unreadable entry only makes a size too small. It is for silt check to report.
			if e, err := ledger.UnpackEntry(packed); err == nil {
				for _, a := range e.Appends {
					if i, isKept := indexOf[a.Partition]; isKept {
						kept[i].Bytes += a.Slice.Length
					}
				}
			}
			return nil
		})
		return nil
	})
	return kept, err
}
