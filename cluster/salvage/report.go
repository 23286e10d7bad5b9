package salvage

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// A Report says what a salvage did, or in a dry run what it would do. Each list is sorted.
type Report struct {
	Gaps      []Gap
	Recovered []Recovered
	Aborted   []Aborted
	// NewTopics were made for the records of partitions that the database did not know.
	NewTopics []string
	// Lost segments have committed records, and are neither in the bucket nor in a spool that was given.
	// Their records can be read again if one of their holders returns.
	Lost []Lost
	// Damaged objects and copies could be read only in part. They may have held more records.
	Damaged []string
}

// A Place is a partition as clients name it.
type Place struct {
	Topic     string
	Partition int32
}

// A Gap is offsets that no record will have from now on.
type Gap struct {
	Place
	From, To ledger.Offset // [From, To)
}

// Recovered counts the records that were committed to a partition behind its gap.
type Recovered struct {
	Place
	Records int64
}

// Aborted names a transaction whose end is unknown. Its producer may have been told that it was committed.
type Aborted struct {
	ledger.Identity
	TransactionalID string // Empty if the database does not know the producer.
	// Open says that the database had the transaction as open, and has now aborted it with its pending offsets.
	Open bool
	// LeftOut counts its records that were found only in the bucket or a spool, and were not committed.
	LeftOut int64
}

// Lost names a segment that cannot be read, and the spools that should have it.
type Lost struct {
	Segment segment.ID
	Bytes   int64 // The size of its committed batches.
	Holders []segment.SpoolID
}
