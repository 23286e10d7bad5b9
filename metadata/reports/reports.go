// Package reports is the read-only SQL of the audit and the console.
//
// Its API may change.
package reports

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// A Store answers the questions of the audit and the console. It writes nothing.
type Store struct{ pool *pg.Pool }

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

const selectPartitionName = `
SELECT name, array_position(partition_ids, $1::bigint) - 1, kept_since IS NOT NULL FROM topics
WHERE $1::bigint = ANY (partition_ids)`

const selectIndexedBytes = `SELECT coalesce(sum(bytes), 0)::bigint FROM logs WHERE NOT deleted`

// PartitionName returns the name of a partition's topic, and the partition's index in it. kept says that the topic is deleted
// and can be undeleted. The name is empty if the topic was purged.
func (s *Store) PartitionName(ctx context.Context, id ledger.PartitionID) (topic string, index int32, kept bool, err error) {
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectPartitionName, id), []any{&topic, &index, &kept}, func() error { return nil })
	err = db.Send(ctx)
	return topic, index, kept, err
}

// IndexedBytes returns the size of all folded slices of partitions that are not deleted.
func (s *Store) IndexedBytes(ctx context.Context) (bytes int64, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectIndexedBytes), &bytes)
	err = db.Send(ctx)
	return bytes, err
}
