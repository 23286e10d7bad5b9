package ledger

import (
	"cmp"
	"maps"
	"slices"
)

// Folded is the net effect of consecutive entries, sorted by partition.
type Folded struct {
	Logs      []FoldedLog
	Producers []ProducerChange
}

// A FoldedLog is what the entries did to one partition.
type FoldedLog struct {
	Partition PartitionID
	Head      Offset // 0 if nothing was appended.
	Start     Offset // 0 if it did not move.
	Slices    []Slice
	Aborted   []AbortedTransaction
	Deleted   bool
	Hidden    *bool  // Nil unless the partition was hidden or revived.
	RevivedAt Offset // 0 if it was not revived.
}

// Fold condenses a shard's entries, oldest first, into one change per partition and per producer.
func Fold(entries []*Entry) Folded {
	logs := map[PartitionID]*FoldedLog{}
	log := func(id PartitionID) *FoldedLog {
		if logs[id] == nil {
			logs[id] = &FoldedLog{Partition: id}
		}
		return logs[id]
	}
	producers := map[ProducerKey]*ProducerChange{}
	for _, e := range entries {
		for _, id := range e.Created {
			log(id)
		}
		for _, a := range e.Appends {
			l := log(a.Partition)
			l.Head, l.Slices = a.Slice.End, append(l.Slices, a.Slice)
		}
		for i, c := range e.Producers {
			producers[c.Key] = &e.Producers[i]
		}
		for _, a := range e.Aborts {
			l := log(a.Partition)
			l.Aborted = append(l.Aborted, a.AbortedTransaction)
		}
		for _, s := range e.Starts {
			log(s.Partition).Start = s.Start
		}
		for _, id := range e.Deleted {
			log(id).Deleted = true
		}
		for _, id := range e.Hidden {
			log(id).Hidden = new(true)
		}
		for _, r := range e.Revived {
			l := log(r.Partition)
			l.Hidden, l.RevivedAt = new(false), r.Head
		}
	}

	var f Folded
	for _, id := range slices.Sorted(maps.Keys(logs)) {
		f.Logs = append(f.Logs, *logs[id])
	}
	for _, key := range slices.SortedFunc(maps.Keys(producers), compareKeys) {
		f.Producers = append(f.Producers, *producers[key])
	}
	return f
}

func compareKeys(a, b ProducerKey) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Producer, b.Producer))
}
