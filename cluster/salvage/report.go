package salvage

import (
	"cmp"
	"context"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// A Report says what a salvage did, or in a dry run what it would do. Each list is sorted.
type Report struct {
	// After a run that was stopped, Gaps and Recovered leave out what that run did. Aborted includes it.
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
	// Torn says that a spool's copy ends too soon, and that no other has the rest. A crash during an append leaves that, but so does
	// damage to an acknowledged chunk, whose other copy would then be in a spool that was not searched.
	Torn bool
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

func (r *run) abortOf(producer ledger.Identity) *Aborted {
	if r.aborted[producer] == nil {
		r.aborted[producer] = &Aborted{Identity: producer}
	}
	return r.aborted[producer]
}

// nameAborted finds the transactional ids of the transactions that are known only from their batches.
func (r *run) nameAborted(ctx context.Context) error {
	unnamed := map[ledger.ProducerID][]*Aborted{}
	for _, a := range r.aborted {
		if a.TransactionalID == "" {
			unnamed[a.Producer] = append(unnamed[a.Producer], a)
		}
	}
	if len(unnamed) == 0 {
		return nil
	}
	return r.Store.Salvage.EachTransaction(ctx, func(page map[string]*ledger.Transaction) error {
		for id, t := range page {
			for _, a := range slices.Concat(unnamed[t.Producer], unnamed[t.Last.Producer], unnamed[t.Retired]) {
				a.TransactionalID = id
			}
		}
		return nil
	})
}

func (r *run) sortedReport() Report {
	report := r.report
	for place, records := range r.recovered {
		report.Recovered = append(report.Recovered, Recovered{Place: place, Records: records})
	}
	for _, a := range r.aborted {
		report.Aborted = append(report.Aborted, *a)
	}
	slices.SortFunc(report.Gaps, func(a, b Gap) int { return a.compare(b.Place) })
	slices.SortFunc(report.Recovered, func(a, b Recovered) int { return a.compare(b.Place) })
	slices.SortFunc(report.Aborted, func(a, b Aborted) int {
		return cmp.Or(cmp.Compare(a.TransactionalID, b.TransactionalID), cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.Epoch, b.Epoch))
	})
	slices.SortFunc(report.Lost, func(a, b Lost) int { return a.Segment.Compare(b.Segment) })
	slices.Sort(report.NewTopics)
	slices.Sort(report.Damaged)
	return report
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}
