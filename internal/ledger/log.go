package ledger

import "sort"

// A Log is a partition as of one Seq. It never changes once it has been handed out.
type Log struct {
	Start  Offset
	Head   Offset
	Recent []Slice // The slices not known to be folded. They end at Head.
}

// Folded reports whether only the index knows where a record of the log is.
func (l Log) Folded(offset Offset) bool {
	return offset < l.Head && (len(l.Recent) == 0 || offset < l.Recent[0].Start)
}

// RecentFrom returns the recent slices that end after offset.
func (l Log) RecentFrom(offset Offset) []Slice { return slicesFrom(l.Recent, offset) }

// Join returns the unbroken run from offset that slices of the index and the recent ones make together.
// The index may have been read after a later fold, so it can overlap them or reach past the head.
func (l Log) Join(indexed []Slice, offset Offset) []Slice {
	indexed = slicesFrom(indexed, offset)
	n := 0
	for ; n < len(indexed) && indexed[n].Start <= offset && l.Folded(offset); n++ {
		offset = indexed[n].End
	}
	if l.Folded(offset) {
		return indexed[:n]
	}
	return append(indexed[:n:n], l.RecentFrom(offset)...)
}

func slicesFrom(run []Slice, offset Offset) []Slice {
	return run[sort.Search(len(run), func(i int) bool { return run[i].End > offset }):]
}
