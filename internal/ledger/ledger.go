// Package ledger decides which batches a commit stores, and at which offsets, and replays those decisions.
//
// It does no I/O and reads no clock. Decide turns chunks into one Entry per shard, a View replays
// a shard's entries, and Fold condenses the entries into changes to the plain tables in Postgres.
package ledger

// Shards is the number of journals. New partitions are assigned to them in turn.
const Shards = 64

type (
	// Offset is a record's number in its partition.
	Offset int64
	// PartitionID names a partition across all topics. It is never reused.
	PartitionID int64
	// Shard names one journal.
	Shard int16
	// Seq is an entry's number in its shard's journal.
	Seq int64
	// ProducerID names an idempotent producer.
	ProducerID int64
)

// A Partition is one ordered log, and the shard whose journal orders it.
type Partition struct {
	ID    PartitionID
	Shard Shard
}

// A Tip names a journal's newest entry. Its ID is random, so that two histories which reached the same Seq,
// as before and after a failover of Postgres, can be told apart.
type Tip struct {
	Seq Seq
	ID  int64
}

// A ShardSet has one bit for each shard.
type ShardSet uint64

// With returns the set with a shard added.
func (set ShardSet) With(shard Shard) ShardSet { return set | 1<<shard }
