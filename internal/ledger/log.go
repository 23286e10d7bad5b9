package ledger

import "sort"

// A Log is a partition's state as of one journal entry. It never changes once a View has handed it out.
type Log struct {
	Start  Offset
	Head   Offset
	Recent []Slice // The slices not known to be folded. They end at Head.

	Open []OpenTransaction
	// Aborted holds the aborted transactions whose markers are in Recent, in the order of their markers.
	Aborted []AbortedTransaction

	Hidden    bool   // The partition's topic is deleted, and kept.
	RevivedAt Offset // The head when the partition was last revived, or 0.
}

// Stable is the offset before which every transaction has ended.
func (l Log) Stable() Offset {
	stable := l.Head
	for _, open := range l.Open {
		stable = min(stable, open.First)
	}
	return max(stable, l.Start)
}

// Decided returns the log as a read_committed reader may see it, with Head moved back to the stable offset.
// Slices are not cut, so the last one can reach past that Head.
func (l Log) Decided() Log {
	l.Head = l.Stable()
	l.Recent = l.Recent[:sort.Search(len(l.Recent), func(i int) bool { return l.Recent[i].Start >= l.Head })]
	return l
}

// AbortedIn returns the aborted transactions that overlap [from, to), in the order of their markers.
// If from is folded, the caller must first look that range up in the index, and pass the transactions that it found as indexed.
func (l Log) AbortedIn(indexed []AbortedTransaction, from, to Offset) []AbortedTransaction {
	if len(indexed) > 0 {
		from = indexed[len(indexed)-1].Marker + 1
	}
	for _, a := range l.Aborted[sort.Search(len(l.Aborted), func(i int) bool { return l.Aborted[i].Marker >= from }):] {
		if a.First < to {
			indexed = append(indexed, a)
		}
		if a.Stable >= to {
			break
		}
	}
	return indexed
}

// Folded reports whether the slice that holds an offset has left Recent, and so must be looked up in the index.
func (l Log) Folded(offset Offset) bool {
	return offset < l.Head && (len(l.Recent) == 0 || offset < l.Recent[0].Start)
}

// RecentFrom returns the recent slices that end after offset.
func (l Log) RecentFrom(offset Offset) []Slice {
	if offset >= l.Head {
		return nil
	}
	return slicesFrom(l.Recent, offset)
}

// Join returns consecutive slices from offset on: first those that were read from the index, and then, if no gap is left,
// the recent ones. The index may have been read after a later fold, so indexed can overlap Recent or reach past the head.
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
