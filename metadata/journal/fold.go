package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const (
	// foldAge is how long entries wait before the gateway that their shard is routed to folds them. The longer they wait, the more
	// slices share an index row. After overdueAge any gateway folds them.
	foldAge    = 5 * time.Second
	overdueAge = 15 * time.Second
	// A shard with a backlog larger than foldBacklog is folded at once, well before it would have to refuse writes.
	foldBacklog = ledger.MaxBacklog / 4
)

const selectUnfoldedShards = `
SELECT f.shard, now() - j.created_at
FROM folds AS f, LATERAL (SELECT created_at FROM journal WHERE shard = f.shard AND seq = f.mark + 1 LIMIT 1) AS j`

// A shard's fold mark is the number of its last folded entry. It is not in the row that commits lock, so a fold holds up no commit.
// If another process has the mark locked, this statement returns nothing and the fold is skipped.
const selectUnfolded = `
WITH f AS MATERIALIZED (SELECT mark FROM folds WHERE shard = $1 FOR NO KEY UPDATE SKIP LOCKED)
SELECT seq, entry FROM journal WHERE shard = $1 AND seq > (SELECT mark FROM f) ORDER BY seq`

const advanceMark = `UPDATE folds SET mark = $2 WHERE shard = $1`

// trimJournal deletes the entries before the previous fold mark. The entries that have just been folded stay, so that a view that is
// a moment behind need not be rebuilt. The entry at a mark stays too, because it may be the shard's newest.
const trimJournal = `DELETE FROM journal WHERE shard = $1 AND seq < $2`

const upsertLogs = `
INSERT INTO logs (shard, partition_id, start_offset, head, deleted, bytes)
SELECT $1, * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[], $5::boolean[], $6::bigint[])
ON CONFLICT (shard, partition_id) DO UPDATE
SET start_offset = greatest(logs.start_offset, excluded.start_offset), head = greatest(logs.head, excluded.head),
    deleted = excluded.deleted, bytes = logs.bytes + excluded.bytes`

const updateHidden = `UPDATE logs SET hidden = $3, revived_at = greatest(revived_at, $4) WHERE shard = $1 AND partition_id = $2`

const upsertProducers = `
INSERT INTO producers (shard, partition_id, producer_id, written_at, open_since, packed)
SELECT * FROM unnest($1::smallint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[])
ON CONFLICT (shard, partition_id, producer_id) DO UPDATE
SET written_at = excluded.written_at, open_since = excluded.open_since, packed = excluded.packed`

const deleteProducers = `
DELETE FROM producers WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM producers
            WHERE shard = k.shard AND partition_id = k.partition_id AND producer_id = k.producer_id)
    FROM unnest($1::smallint[], $2::bigint[], $3::bigint[]) AS k (shard, partition_id, producer_id)))`

// Autovacuum comes far too seldom for a table whose every row dies within seconds.
const vacuumJournal = `VACUUM (SKIP_LOCKED) journal`

// FoldDue folds the shards whose entries have waited long enough, or whose backlog is large.
func (ix *Index) FoldDue(ctx context.Context, routedHere func(ledger.Shard) bool) error {
	return ix.Fold(ctx, func(shard ledger.Shard, age time.Duration) bool {
		return age > overdueAge || age > foldAge && routedHere(shard) || ix.views.shards[shard].backlog() > foldBacklog
	})
}

// Fold folds the shards that isDue picks, given the age of their oldest unfolded entry.
func (ix *Index) Fold(ctx context.Context, isDue func(ledger.Shard, time.Duration) bool) error {
	var due []ledger.Shard
	var shard ledger.Shard
	var age time.Duration
	db := ix.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectUnfoldedShards), []any{&shard, &age}, func() error {
		if isDue(shard, age) {
			due = append(due, shard)
		}
		return nil
	})
	if err := db.Send(ctx); err != nil || len(due) == 0 {
		return err
	}
	var damaged error
	for _, shard := range due {
		if err := ix.fold(ctx, shard); errors.Is(err, ledger.ErrUnreadable) {
			damaged = err // The other shards are still folded.
		} else if err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, pg.RoundTripTimeout)
	defer cancel()
	return errors.Join(damaged, ix.pool.Work.With(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, vacuumJournal)
		return err
	}))
}

// fold turns a shard's unfolded entries into rows of the plain tables.
func (ix *Index) fold(ctx context.Context, shard ledger.Shard) error {
	began := time.Now()
	err := ix.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var entries []*ledger.Entry
		var seq int64
		var packed []byte
		pg.EachRow(tx.Queue(selectUnfolded, shard), []any{&seq, &packed}, func() error {
			e, err := ledger.UnpackEntry(packed)
			entries = append(entries, e)
			return err
		})
		if err := tx.Send(ctx); err != nil || len(entries) == 0 {
			return err
		}
		folded := ledger.Fold(entries)
		tx.Queue(advanceMark, shard, seq)
		queueLogs(tx, shard, folded.Logs)
		queueAborted(tx, folded.Logs)
		queueProducerRows(tx, shard, folded.Producers)
		tx.Queue(trimJournal, shard, seq-int64(len(entries)))
		return nil
	})
	if err != nil {
		return fmt.Errorf("shard %d: %w", shard, err)
	}
	ix.views.metrics.foldSeconds.Observe(time.Since(began).Seconds())
	return nil
}

func queueLogs(tx *pg.Pipeline, shard ledger.Shard, logs []ledger.FoldedLog) {
	var ids, starts, heads, sizes []int64
	var deleted []bool
	var rows []ledger.Row
	for _, l := range logs {
		ids, deleted = append(ids, int64(l.Partition)), append(deleted, l.Deleted)
		starts, heads = append(starts, int64(l.Start)), append(heads, int64(l.Head))
		sizes = append(sizes, ledger.Row{Slices: l.Slices}.Bytes())
		rows = append(rows, ledger.Rows(ledger.Partition{ID: l.Partition, Shard: shard}, l.Slices)...)
	}
	tx.Queue(upsertLogs, shard, ids, starts, heads, deleted, sizes)
	for _, l := range logs {
		if l.Hidden != nil {
			tx.Queue(updateHidden, shard, l.Partition, *l.Hidden, l.RevivedAt)
		}
	}
	QueueRows(tx, rows)
}

func queueProducerRows(tx *pg.Pipeline, shard ledger.Shard, changes []ledger.ProducerChange) {
	var live, expired producerColumns
	var writtenAt []int64
	var openSince []*int64
	var packed [][]byte
	for _, c := range changes {
		if !c.Producer.Known() {
			expired.add(shard, c.Key)
			continue
		}
		live.add(shard, c.Key)
		openSince = append(openSince, nil)
		if c.Producer.Open {
			openSince[len(openSince)-1] = new(int64(c.Producer.OpenSince))
		}
		writtenAt, packed = append(writtenAt, c.Producer.WrittenAt), append(packed, c.Producer.Pack())
	}
	tx.Queue(upsertProducers, live.shards, live.partitions, live.producers, writtenAt, openSince, packed)
	if len(expired.shards) > 0 {
		tx.Queue(deleteProducers, expired.shards, expired.partitions, expired.producers)
	}
}
