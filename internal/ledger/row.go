package ledger

import (
	"math"

	"github.com/silt/silt/internal/segment"
)

const maxSlicesPerRow = 128

// UnknownStamp stands for a stamp that has not been read. It is the earliest that a stamp can be.
const UnknownStamp = 0

// A Row is one row of the index: consecutive slices of one partition. Rows never change. The compactor
// replaces them whole, and each row that it merges or leaves in place has one slice.
type Row struct {
	Partition Partition
	Slices    []Slice
	// Tier is 0 in a row that waits to be merged, 1 in one that was left in place, and rises with each merge.
	// No byte of the row has been merged more than Tier times.
	Tier int16
	// FirstStamp is the time from which the age of the row's front counts: that of its first slice, or in a merged row of its first batch.
	// In a row that was left in place it is the first batch's too, or UnknownStamp until retention has read that batch.
	FirstStamp int64
	// Arrivals say when a merged slice's batches were committed.
	Arrivals []Arrival
}

// Rows divides a partition's newly folded slices into rows. It keeps each row small, because the compactor
// builds a merged slice from whole rows.
func Rows(p Partition, slices []Slice) (rows []Row) {
	for len(slices) > 0 {
		n, bytes := 1, slices[0].Length
		for ; n < min(len(slices), maxSlicesPerRow) && bytes+slices[n].Length <= maxSliceBytes; n++ {
			bytes += slices[n].Length
		}
		rows, slices = append(rows, Row{Partition: p, Slices: slices[:n], FirstStamp: slices[0].Stamp()}), slices[n:]
	}
	return rows
}

// Start is the row's first offset.
func (r Row) Start() Offset { return r.Slices[0].Start }

// End is the offset after the row's last record.
func (r Row) End() Offset { return r.Slices[len(r.Slices)-1].End }

// Bytes is the size of the row's batches.
func (r Row) Bytes() (n int64) {
	for _, s := range r.Slices {
		n += s.Length
	}
	return n
}

// MaxTimestamp is the largest of the row's timestamps.
func (r Row) MaxTimestamp() int64 {
	largest := int64(math.MinInt64)
	for _, s := range r.Slices {
		largest = max(largest, s.MaxTimestamp)
	}
	return largest
}

// InPlace reports whether the compactor has left the row's slice where a gateway wrote it.
func (r Row) InPlace() bool { return r.Tier > 0 && !r.Slices[0].Merged }

// Segment returns the segment that holds a row. It is zero if the row waits to be merged, or has no bytes.
func (r Row) Segment() segment.ID {
	if r.Tier == 0 {
		return segment.ID{}
	}
	return r.Slices[0].Segment
}
