package ledger

// A Cleaning is how far key compaction has got in a partition.
type Cleaning struct {
	Partition Partition
	// CleanTo is the offset before which no key has two records, and no aborted record is left.
	CleanTo Offset
	// ExaminedTo is the offset from which the partition is dirty. Between the two is the batch that was kept as the last.
	ExaminedTo Offset
	// The tombstones before RipeningTo have covered nothing since RipeningSince. It is 0 if none wait to be removed.
	RipeningTo    Offset
	RipeningSince int64
}

// Dirt is a compacted partition as of its shard's fold mark.
type Dirt struct {
	Cleaning
	Start, Stable Offset
	CleanBytes    int64
	// The cleanable rows are the dirty ones up to the first that is unmerged, unstable or too young.
	CleanableBytes  int64
	OldestCleanable int64
}
