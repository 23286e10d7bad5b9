package ledger

import "slices"

// MarkerBytes is the size of the batch that a marker is served as.
const MarkerBytes = 78

// A Marker ends a producer's transaction in a partition. It takes an offset, but has no bytes in any segment.
type Marker struct {
	Outcome State // Committed or Aborted. It is Empty in a slice that is not a marker.
	Identity
}

// IsMarker reports whether the slice is a transaction's marker.
func (s Slice) IsMarker() bool { return s.Marker.Outcome != Empty }

// An OpenTransaction has records in a partition and no marker yet. The partition's stable offset cannot pass First.
type OpenTransaction struct {
	Producer ProducerID
	First    Offset
}

// An AbortedTransaction tells read_committed consumers which records to drop.
type AbortedTransaction struct {
	OpenTransaction
	Marker Offset
	// Stable is the partition's stable offset just after the marker. Every transaction that is aborted later begins at or
	// after Stable. So a search for those that overlap a fetch can stop once Stable reaches the end of the fetch.
	Stable Offset
}

// An Abort is an aborted transaction that has records in a partition.
type Abort struct {
	Partition PartitionID
	AbortedTransaction
}

// Key names the producer state that an ending changes in one of its partitions.
func (e *Ending) Key(p Partition) ProducerKey {
	return ProducerKey{Partition: p.ID, Producer: e.Marker.Producer}
}

// End writes an ending's marker to each of its partitions that still exists. It reports false if a shard takes no writes.
func End(s *Scratch, ending *Ending, now int64) (Entries, bool) {
	entries := Entries{}
	for _, p := range ending.Partitions {
		if !s.open[p.Shard] {
			return nil, false
		}
		log, exists := s.logs[p.ID]
		if !exists {
			continue
		}
		e, key := entries.Of(p.Shard), ending.Key(p)
		e.Appends = append(e.Appends, Append{Partition: p.ID, Slice: markerSlice(ending.Marker, log.Head, now)})
		if producer := s.Producers[key]; producer.Open && ending.Marker.Outcome == Aborted {
			after := Log{Head: log.Head + 1, Open: withProducer(log.Open, key.Producer, Producer{})}
			e.Aborts = append(e.Aborts, Abort{p.ID, AbortedTransaction{
				OpenTransaction: OpenTransaction{key.Producer, producer.OpenSince}, Marker: log.Head, Stable: after.Stable(),
			}})
		}
		e.setProducer(key, s.Producers[key].afterMarker(ending.Marker.Epoch, now))
	}
	return entries, true
}

func markerSlice(m Marker, at Offset, now int64) Slice {
	return Slice{Start: at, End: at + 1, Length: MarkerBytes, MaxTimestamp: now, CommittedAt: now, Marker: m}
}

// withProducer returns a partition's open transactions as a producer's new state leaves them.
// It returns a copy if anything changes, because readers may still be using open.
func withProducer(open []OpenTransaction, id ProducerID, p Producer) []OpenTransaction {
	i := slices.IndexFunc(open, func(o OpenTransaction) bool { return o.Producer == id })
	switch {
	case i >= 0 && !p.Open:
		return slices.Concat(open[:i], open[i+1:])
	case i < 0 && p.Open:
		return append(slices.Clip(open), OpenTransaction{id, p.OpenSince})
	}
	return open
}
