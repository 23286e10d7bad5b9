package ledger

// A Cleaning is how far key compaction has got in a partition.
type Cleaning struct {
	Partition Partition
	// CleanTo is the offset before which the partition is clean: no key has two records there, and no aborted record is left.
	CleanTo Offset
	// ExaminedTo is the offset from which records count as dirty. It can be past CleanTo, because a pass keeps its last batch whole.
	// That batch is then not clean, but it must not make another pass due.
	ExaminedTo Offset
	// RipeningTo is the offset before which tombstones and markers are waiting to be removed, or 0 if none are.
	// The records that they covered have been gone since RipeningSince, in milliseconds, and their wait counts from then.
	RipeningTo    Offset
	RipeningSince int64
}

// Dirt says how much of a compacted partition awaits key compaction, as of its shard's fold mark.
type Dirt struct {
	Cleaning
	Start, Stable Offset
	CleanBytes    int64
	// The cleanable rows are those after ExaminedTo, up to the first that is unmerged, reaches past Stable, or has a timestamp
	// within min.compaction.lag.ms. CleanableBytes is their size, and OldestCleanable the smallest of their FirstStamps.
	CleanableBytes  int64
	OldestCleanable int64
}
