package journal

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/segments"
)

// upsertPositions writes only the rows that change, which few do.
const upsertPositions = `
INSERT INTO mirror_positions AS p (topic_id, partition, leader_epoch, skipped)
SELECT * FROM unnest($1::uuid[], $2::integer[], $3::integer[], $4::bigint[]) AS k (topic_id, partition, leader_epoch, skipped)
WHERE k.skipped > 0 OR k.leader_epoch <> coalesce(
    (SELECT leader_epoch FROM mirror_positions WHERE topic_id = k.topic_id AND partition = k.partition), -1)
ON CONFLICT (topic_id, partition) DO UPDATE SET leader_epoch = excluded.leader_epoch, skipped = p.skipped + excluded.skipped`

// A Copy is a ledger.Copy, with the names of its partition and the position that it leads to.
type Copy struct {
	ledger.Copy
	Topic       [16]byte
	Index       int32
	LeaderEpoch int32 // That of the last batch up to the copy's end, or -1.
}

// A CopiedSegment is a segment in the bucket, and the copies whose slices it holds. If they have no slices, it has no ID or Bytes.
type CopiedSegment struct {
	ID     segment.ID
	Bytes  int64
	Copies []Copy // Those of one partition are in order.
}

// Mirror commits a mirror's copies in one transaction, and returns ledger.Mirror's outcome for each. That is Gone for a topic that is
// not following. A commit whose outcome is unknown needs no settling: the heads show it, and a repeat changes nothing.
func (cs *Commits) Mirror(ctx context.Context, seg CopiedSegment) ([]ledger.Outcome, error) {
	n, outcomes := needs{}, make([]ledger.Outcome, len(seg.Copies))
	var topics [][16]byte
	for _, c := range seg.Copies {
		shard := n.of(c.Partition.Shard)
		shard.Partitions, topics = append(shard.Partitions, c.Partition.ID), appendUnlessLast(topics, c.Topic)
		shard.Producers = append(shard.Producers, c.Doubted(cs.views.Logs([]ledger.Partition{c.Partition})[0].Open)...)
	}
	var locked *lockedShards
	err := cs.pool.Commits.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		allowed := true
		if seg.Bytes > 0 {
			segments.QueueWriterLock(tx, seg.ID, &allowed)
		}
		states := QueueMirrorLocks(tx, topics)
		if locked, err = cs.views.lock(ctx, tx, n); err != nil {
			return err
		}
		if !allowed {
			return fmt.Errorf("%w: segment %s is too old to commit", pg.ErrTooLate, seg.ID)
		}
		entries := ledger.Entries{}
		var stored []Copy
		for i, c := range seg.Copies {
			outcomes[i] = ledger.Gone
			if states[c.Topic] == Following {
				outcomes[i] = ledger.Mirror(locked.scratch, entries, c.Copy, locked.now)
			}
			if outcomes[i] == ledger.Stored {
				stored = append(stored, c)
			}
		}
		tx.Remembering(func() {
			queueCopiedSegment(tx, seg, stored)
			queuePositions(tx, stored)
		})
		return locked.append(tx, entries)
	})
	if err != nil {
		return nil, err
	}
	locked.publish()
	return outcomes, nil
}

// queueCopiedSegment records the segment as one that waits to be merged, although it has the layout of a merged one.
func queueCopiedSegment(tx *pg.Pipeline, seg CopiedSegment, stored []Copy) {
	if seg.Bytes == 0 {
		return
	}
	var live int64
	for _, c := range stored {
		live += ledger.Row{Slices: c.Slices}.Bytes()
	}
	tx.Queue(replaySegments, seg.ID.Writer, []int64{seg.ID.Number}, []int64{seg.Bytes}, []int64{live})
}

func queuePositions(tx *pg.Pipeline, stored []Copy) {
	var topics [][16]byte
	var indexes, epochs []int32
	var skipped []int64
	places := map[ledger.PartitionID]int{}
	for _, c := range stored {
		i, seen := places[c.Partition.ID]
		if !seen {
			i, places[c.Partition.ID] = len(topics), len(topics)
			topics, indexes, epochs, skipped = append(topics, c.Topic), append(indexes, c.Index), append(epochs, 0), append(skipped, 0)
		}
		epochs[i] = c.LeaderEpoch
		if c.From > 0 { // What the source had deleted before the first copy was never the mirror's to miss.
			skipped[i] += int64(c.Resume - c.From)
		}
	}
	if len(topics) > 0 {
		tx.Queue(upsertPositions, topics, indexes, epochs, skipped)
	}
}
