package compaction

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
)

// selectDirt is one statement, so that the head and the open transactions are of the same fold. Together they give the stable
// offset, and every aborted transaction before that offset already has its row in the table aborted.
const selectDirt = `
SELECT k.id, l.start_offset, o.stable, l.bytes - coalesce(d.bytes, 0), coalesce(d.cleanable, 0), coalesce(d.oldest, 0),
       coalesce(c.clean_to, 0), coalesce(c.examined_to, 0), coalesce(c.ripening_to, 0), coalesce(c.ripening_since, 0)
FROM unnest($2::bigint[], $3::bigint[]) AS k (id, newest)
     LEFT JOIN LATERAL (SELECT * FROM cleanings WHERE partition_id = k.id LIMIT 1) AS c ON true,
     LATERAL (SELECT * FROM logs WHERE shard = $1 AND partition_id = k.id AND NOT deleted LIMIT 1) AS l,
     LATERAL (SELECT least(l.head, min(open_since)) AS stable FROM producers WHERE shard = $1 AND partition_id = k.id) AS o,
     LATERAL (SELECT sum(bytes)::bigint AS bytes, (sum(bytes) FILTER (WHERE ready))::bigint AS cleanable,
                     min(first_stamp) FILTER (WHERE ready) AS oldest
              FROM (SELECT bytes, first_stamp,
                           bool_and(tier > 0 AND end_offset <= o.stable AND greatest(max_timestamp, first_stamp) <= k.newest)
                               OVER (ORDER BY end_offset) AS ready
                    FROM slices WHERE partition_id = k.id AND end_offset > coalesce(c.examined_to, 0)) AS dirty) AS d`

// The WHERE clause keeps a slower compactor from undoing what a faster one has recorded. A partition that was deleted gets no row.
const upsertCleanings = `
INSERT INTO cleanings AS c (partition_id, clean_to, examined_to, ripening_to, ripening_since)
SELECT k.id, k.clean_to, k.examined_to, k.ripening_to,
       coalesce(nullif(k.since, 0), (extract(epoch FROM clock_timestamp()) * 1000)::bigint)
FROM unnest($1::smallint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
     AS k (shard, id, clean_to, examined_to, ripening_to, since),
     LATERAL (SELECT FROM logs WHERE shard = k.shard AND partition_id = k.id AND NOT deleted LIMIT 1) AS l
ON CONFLICT (partition_id) DO UPDATE
SET clean_to = excluded.clean_to, examined_to = excluded.examined_to,
    ripening_to = excluded.ripening_to, ripening_since = excluded.ripening_since
WHERE c.clean_to <= excluded.clean_to`

// Dirt returns how far key compaction has got in some of a shard's partitions, and how much is left to clean. newest has one
// timestamp for each partition, and a row with a later record than that is not yet cleanable.
func (s *Store) Dirt(ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, newest []int64) (all []ledger.Dirt, err error) {
	d := ledger.Dirt{Cleaning: ledger.Cleaning{Partition: ledger.Partition{Shard: shard}}}
	dest := []any{
		&d.Partition.ID, &d.Start, &d.Stable, &d.CleanBytes, &d.CleanableBytes, &d.OldestCleanable,
		&d.CleanTo, &d.ExaminedTo, &d.RipeningTo, &d.RipeningSince,
	}
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectDirt, shard, ids, newest), dest, func() error {
		all = append(all, d)
		return nil
	})
	err = db.Send(ctx)
	return all, err
}

// RecordCleanings records how far passes of key compaction got. Call it only once all of their replacements have committed. A
// RipeningSince of 0 is stored as the current time.
func (s *Store) RecordCleanings(ctx context.Context, cleanings []ledger.Cleaning) error {
	var shards []int16
	var ids, clean, examined, ripening, since []int64
	for _, c := range cleanings {
		shards, ids = append(shards, int16(c.Partition.Shard)), append(ids, int64(c.Partition.ID))
		clean, examined = append(clean, int64(c.CleanTo)), append(examined, int64(c.ExaminedTo))
		ripening, since = append(ripening, int64(c.RipeningTo)), append(since, c.RipeningSince)
	}
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(upsertCleanings, shards, ids, clean, examined, ripening, since)
		return nil
	})
}

// A Page is consecutive rows of a partition and the aborted transactions among them, both read at one moment. If they were read
// apart, the rows could hold an aborted transaction that another compactor had meanwhile removed, and its records would look
// committed.
type Page struct {
	Rows    []ledger.Row
	Aborted []ledger.AbortedTransaction
	Now     int64 // Postgres's time in milliseconds, no earlier than that moment.
}

// Page returns consecutive rows, beginning with the one that holds an offset. It returns at least one, and stops once it has maxRows
// or maxBytes. It fails with ErrNotFound if the first row is gone.
func (s *Store) Page(ctx context.Context, from journal.PartitionOffset, maxRows int, maxBytes int64) (p Page, err error) {
	err = s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		pg.QueueClock(tx, &p.Now)
		partitions, offsets := journal.OffsetColumns([]journal.PartitionOffset{from})
		rows, err := s.readRows(ctx, tx, selectRowsAfter, partitions, offsets, maxRows)
		if err != nil {
			return err
		}
		end := from.Offset
		for i := 0; i < len(rows) && rows[i].Start() <= end && maxBytes > 0; i++ {
			p.Rows, end, maxBytes = rows[:i+1], rows[i].End(), maxBytes-rows[i].Bytes()
		}
		if len(p.Rows) == 0 {
			return fmt.Errorf("the index row of offset %d was %w", from.Offset, pg.ErrNotFound)
		}
		aborted, err := journal.ReadAborted(ctx, tx, []journal.Range{{Partition: from.Partition, Log: ledger.Log{Head: end}, From: p.Rows[0].Start(), To: end}})
		if err == nil {
			p.Aborted = aborted[0]
		}
		return err
	})
	return p, err
}
