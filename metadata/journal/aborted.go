package journal

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// For each range, the search stops at the first marker whose stable offset has reached to_offset. No transaction that began before
// to_offset was still open after that marker, so no later one can overlap the range.
const selectAborted = `
SELECT r.i - 1, a.producer_id, a.first_offset, a.marker_offset, a.stable_offset
FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) WITH ORDINALITY AS r (partition_id, from_offset, to_offset, i),
     LATERAL (SELECT * FROM aborted
              WHERE partition_id = r.partition_id AND first_offset < r.to_offset
                AND marker_offset BETWEEN r.from_offset AND coalesce(
                    (SELECT marker_offset FROM aborted
                     WHERE partition_id = r.partition_id AND marker_offset >= r.from_offset AND stable_offset >= r.to_offset
                     ORDER BY marker_offset LIMIT 1), 9223372036854775807)
              ORDER BY marker_offset) AS a
ORDER BY a.marker_offset`

const insertAborted = `
INSERT INTO aborted (partition_id, marker_offset, producer_id, first_offset, stable_offset)
SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[])`

// A fetch never begins before its partition's start, so an aborted transaction whose marker is before the start is no longer needed.
const deleteAborted = `DELETE FROM aborted WHERE partition_id = $1 AND ($3 OR marker_offset < $2)`

// A Range is the offsets [From, To) of a partition. Log must be confirmed, and the range must lie below its stable offset.
type Range struct {
	Partition ledger.PartitionID
	Log       ledger.Log
	From, To  ledger.Offset
}

// Aborted returns the aborted transactions that overlap each range, in the order of their markers. Every such transaction had
// already ended when the log was confirmed. So each is either in the log or in the index, and the index cannot have gained another
// since.
func (ix *Index) Aborted(ctx context.Context, ranges []Range) ([][]ledger.AbortedTransaction, error) {
	return ReadAborted(ctx, ix.pool.Work.Pipeline(), ranges)
}

// ReadAborted is Index.Aborted on the caller's pipeline, so that it can be part of a snapshot.
func ReadAborted(ctx context.Context, db *pg.Pipeline, ranges []Range) ([][]ledger.AbortedTransaction, error) {
	var folded []int
	var partitions, from, to []int64
	for i, r := range ranges {
		if r.Log.Folded(r.From) {
			folded, partitions = append(folded, i), append(partitions, int64(r.Partition))
			from, to = append(from, int64(r.From)), append(to, int64(r.To))
		}
	}
	aborted := make([][]ledger.AbortedTransaction, len(ranges))
	if len(folded) > 0 {
		var i int
		var a ledger.AbortedTransaction
		pg.EachRow(db.Queue(selectAborted, partitions, from, to), []any{&i, &a.Producer, &a.First, &a.Marker, &a.Stable}, func() error {
			aborted[folded[i]] = append(aborted[folded[i]], a)
			return nil
		})
		if err := db.Send(ctx); err != nil {
			return nil, err
		}
	}
	for i, r := range ranges {
		aborted[i] = r.Log.AbortedIn(aborted[i], r.From, r.To)
	}
	return aborted, nil
}

func queueAborted(tx *pg.Pipeline, logs []ledger.FoldedLog) {
	var partitions, markers, producers, firsts, stables []int64
	for _, l := range logs {
		for _, a := range l.Aborted {
			partitions, markers = append(partitions, int64(l.Partition)), append(markers, int64(a.Marker))
			producers, firsts, stables = append(producers, int64(a.Producer)), append(firsts, int64(a.First)), append(stables, int64(a.Stable))
		}
	}
	if len(partitions) > 0 {
		tx.Queue(insertAborted, partitions, markers, producers, firsts, stables)
	}
	for _, l := range logs {
		if l.Start > 0 || l.Deleted {
			tx.Queue(deleteAborted, l.Partition, l.Start, l.Deleted)
		}
	}
}
