package plan

import (
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/topicconfig"
)

// A Tally adds up the large slices of one gateway's segment.
type Tally struct {
	SliceBytes   int64
	SegmentBytes int64 // The size that the segment has if it holds nothing else.
}

// TallyLarge finds the segments that may stay as they are. rows are unmerged, and sorted by partition and offset.
//
// A segment may stay only if its tally accounts for every byte of it. Any other byte would be a copy of a record that no index row
// leads to, and would still be in the bucket after that record had expired. The tally counts only partitions whose slices average
// largeBytes, so no partition has more rows, or takes more GETs, than that size allows. A segment gets no tally if some of it would
// die well before the rest, because it would then be rewritten after all.
func TallyLarge(rows []ledger.Row, largeBytes int64, settings func(ledger.PartitionID) topicconfig.Settings) map[segment.ID]Tally {
	type chunk struct {
		segment segment.ID
		end     int64
	}
	tallies, chunks := map[segment.ID]Tally{}, map[chunk]bool{}
	retention, mixed := map[segment.ID]int64{}, map[segment.ID]bool{}
	for _, own := range byPartition(rows) {
		policy := settings(own[0].Partition.ID)
		if policy.Compacted || own.Bytes() < largeBytes*own.joinedSlices() {
			continue
		}
		var last chunk
		for _, row := range own {
			for _, s := range row.Slices {
				if !s.InSegment() || s.Merged { // A mirror's segment is always merged.
					continue
				}
				t, seen := tallies[s.Segment]
				mixed[s.Segment] = mixed[s.Segment] || seen && retention[s.Segment] != policy.RetentionMs
				retention[s.Segment] = policy.RetentionMs
				c := chunk{s.Segment, s.SegmentBytes}
				if !seen && s.Spooled {
					t.SegmentBytes += segment.OpeningSize
				}
				if !chunks[c] {
					t.SegmentBytes += segment.FrameSize
				}
				if c != last {
					t.SegmentBytes += segment.RunSize
				}
				chunks[c], last = true, c
				tallies[s.Segment] = Tally{SliceBytes: t.SliceBytes + s.Length, SegmentBytes: t.SegmentBytes + s.Length}
			}
		}
	}
	maps.DeleteFunc(tallies, func(id segment.ID, _ Tally) bool { return mixed[id] })
	return tallies
}

// byPartition splits rows, which are sorted by partition, into each partition's.
func byPartition(rows []ledger.Row) (all []Merge) {
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && rows[n].Partition == rows[0].Partition {
			n++
		}
		all, rows = append(all, rows[:n]), rows[n:]
	}
	return all
}

// joinedSlices counts the slices that the rows have once all that can be joined are.
func (m Merge) joinedSlices() (n int64) {
	var last ledger.Slice
	for _, row := range m {
		for _, s := range row.Slices {
			if !last.Adjoins(s) {
				n++
			}
			last = s
		}
	}
	return n
}

// A Stay indexes some segments' slices where they are.
type Stay struct {
	// New replaces Old. It has a row for each slice that stays, and unmerged rows for the other slices of Old.
	Old, New []ledger.Row
	// ToMerge is the unmerged rows that are left afterwards, except those that follow the last slice of their partition that stays.
	// The rest of their segments was probably just beyond the rows that were given, so those segments may yet stay too.
	ToMerge []ledger.Row
}

// LeaveInPlace plans to leave the slices of some stored segments where they are. rows are as for TallyLarge, and so is ToMerge.
func LeaveInPlace(rows []ledger.Row, stays func(segment.ID) bool) (stay Stay) {
	staying := func(s ledger.Slice) bool { return s.InSegment() && stays(s.Segment) }
	for _, own := range byPartition(rows) {
		first := len(stay.New)
		var waiting []ledger.Row
		for _, row := range own {
			if !slices.ContainsFunc(row.Slices, staying) {
				waiting = append(waiting, row)
				continue
			}
			stay.Old = append(stay.Old, row)
			for _, s := range row.Slices {
				if staying(s) {
					stay.add(row.Partition, s)
					stay.ToMerge, waiting = append(stay.ToMerge, waiting...), nil
					continue
				}
				unmerged := ledger.Rows(row.Partition, []ledger.Slice{s})
				stay.New, waiting = append(stay.New, unmerged...), append(waiting, unmerged...)
			}
		}
		if len(stay.New) == first {
			stay.ToMerge = append(stay.ToMerge, waiting...)
		}
	}
	return stay
}

// add gives a slice that stays a row, or joins it to the last row's.
func (stay *Stay) add(p ledger.Partition, s ledger.Slice) {
	s.Spooled = false // The bucket has the segment, so a reader need not look for its holders.
	if n := len(stay.New); n > 0 && stay.New[n-1].Partition == p && stay.New[n-1].Slices[0].Adjoins(s) {
		stay.New[n-1].Slices[0].Extend(s)
		return
	}
	row := ledger.Row{Partition: p, Slices: []ledger.Slice{s}, Tier: 1, FirstStamp: ledger.UnknownStamp}
	if s.MaxTimestamp < 0 {
		row.FirstStamp = s.Stamp() // All its batches age from their commit.
	}
	stay.New = append(stay.New, row)
}
