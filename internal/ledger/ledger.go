// Package ledger decides what a commit means, and replays what was decided.
//
// It does no I/O and reads no clock. Decide turns chunks into one Entry per shard, a View replays
// a shard's entries, and Fold condenses them into the rows of the plain tables.
package ledger

// Shards is the number of journals that partitions are dealt to.
const Shards = 64

type (
	// Offset is a record's place in a partition.
	Offset int64
	// PartitionID names a partition across all topics. It is never reused.
	PartitionID int64
	// Shard names one journal.
	Shard int16
	// Seq is an entry's place in its shard's journal.
	Seq int64
	// ProducerID names an idempotent producer.
	ProducerID int64
)

// A Partition is one ordered log, and the shard whose journal orders it.
type Partition struct {
	ID    PartitionID
	Shard Shard
}

// A Tip names a journal's newest entry. The random id tells apart two histories that reached the same Seq.
type Tip struct {
	Seq Seq
	ID  int64
}

// A ShardSet has one bit for each shard.
type ShardSet uint64

// With returns the set and one more shard.
func (set ShardSet) With(shard Shard) ShardSet { return set | 1<<shard }
