package ledger

import (
	"math"
	"slices"
)

// A mirrored partition gets its batches from another cluster, with their offsets and their producers' ids. It remembers a producer
// of that cluster only while the producer's transaction is open. No producer of Silt's writes to it before it is promoted, and a
// promotion aborts what is open. So an id that both clusters have issued never stands for two producers at one time.

// A Copy is a stretch of a source's partition that a mirror has fetched.
type Copy struct {
	Partition Partition
	From      Offset  // The head that it follows.
	Resume    Offset  // Where its slices begin. It is above From if the source has deleted the offsets between the two.
	Start     Offset  // The source's start offset, which is not past the copy's end.
	Slices    []Slice // They are merged slices, without their commit times.
	Turns     []Turn

	// Hole is the first offset that the source's key compaction has left without a batch, or 0 if there is none. MarkerLife is how many
	// milliseconds the source keeps a marker once its transaction's records are gone.
	Hole       Offset
	MarkerLife int64
}

// Doubted returns those of the open transactions whose markers may have been in the copy's hole.
func (c Copy) Doubted(open []OpenTransaction) (doubted []ProducerKey) {
	if c.Hole == 0 || c.Resume > c.From {
		return nil
	}
	for _, o := range open {
		if !slices.ContainsFunc(c.Turns, func(t Turn) bool { return t.Producer == o.Producer && t.Offset < c.Hole }) {
			doubted = append(doubted, ProducerKey{c.Partition.ID, o.Producer})
		}
	}
	return doubted
}

// A Turn is a batch of a copy that belongs to a transaction or ends one.
type Turn struct {
	Identity
	Offset Offset
	// State is Ongoing for records, and Committed or Aborted for a marker. It is Empty for a marker that the source's key compaction
	// has emptied, which no longer says how the transaction ended.
	State State
}

// Mirror appends a copy to its partition, and returns Stored. Any other outcome changes nothing. It is OutOfOrder if the head is
// not where the copy begins, so a repeat is never stored and no offset is left out. It is NoTransaction if the copy ends an open
// transaction without saying how, or may lack its marker. The scratch state must have the producers that the copy doubts.
func Mirror(s *Scratch, entries Entries, c Copy, now int64) Outcome {
	id := c.Partition.ID
	log, exists := s.logs[id]
	switch {
	case !s.open[c.Partition.Shard]:
		return Dropped
	case !exists || log.Hidden:
		return Gone
	case log.Head != c.From:
		return OutOfOrder
	}
	for _, key := range c.Doubted(log.Open) {
		// The source had a record of the transaction shortly before it was opened here, so it kept the marker for a MarkerLife from then.
		// Half of that is a margin for the time that a copy, or a pass of the source's key compaction, takes.
		if p, read := s.Producers[key]; !read {
			return OutOfOrder // Another mirror has opened it since the caller looked.
		} else if now-p.WrittenAt >= c.MarkerLife/2 {
			return NoTransaction
		}
	}
	t := turner{partition: id, open: log.Open, epochs: map[ProducerID]int16{}}
	if c.Resume > c.From {
		t.open = nil // Their records are now before the start, and their markers may be among the deleted offsets.
	}
	for _, turn := range c.Turns {
		if !t.take(turn) {
			return NoTransaction
		}
	}

	e := entries.Of(c.Partition.Shard)
	if c.Resume > c.From {
		e.Appends, log.Head = append(e.Appends, Append{id, gapSlice(c.From, c.Resume, now)}), c.Resume
	}
	for _, slice := range c.Slices {
		slice.CommittedAt = now
		e.Appends, log.Head = append(e.Appends, Append{id, slice}), slice.End
	}
	if c.Start > log.Start {
		e.Starts, log.Start = append(e.Starts, NewStart{id, c.Start}), c.Start
	}
	t.record(e, log.Open, now)
	log.Open = t.open
	s.logs[id] = log
	return Stored
}

// Promote aborts the source's transactions that are open in mirrored partitions. It reports false if a partition is missing from the
// scratch state, as it is when its shard is stopped.
//
// Each of the shards gets an entry, even if that is empty. After a loss of commits, the promotion is then replayed only on top of all
// that the mirror had committed.
func Promote(s *Scratch, entries Entries, partitions []Partition, now int64) bool {
	for _, p := range partitions {
		log, exists := s.logs[p.ID]
		if !exists {
			return false
		}
		e, t := entries.Of(p.Shard), turner{partition: p.ID, open: log.Open}
		for i, open := range log.Open {
			// The highest epoch outranks whichever one the source gave to the producer.
			marker, at := Marker{Aborted, Identity{open.Producer, math.MaxInt16}}, log.Head+Offset(i)
			e.Appends = append(e.Appends, Append{p.ID, markerSlice(marker, at, now)})
			t.take(Turn{marker.Identity, at, Aborted})
		}
		t.record(e, log.Open, now)
	}
	return true
}

// A turner follows a partition's transactions through some turns.
type turner struct {
	partition PartitionID
	open      []OpenTransaction
	epochs    map[ProducerID]int16 // Of the transactions that the turns have opened.
	aborts    []Abort
}

// take applies the next turn. It reports false if that ends an open transaction without saying how.
func (t *turner) take(turn Turn) bool {
	i := slices.IndexFunc(t.open, func(o OpenTransaction) bool { return o.Producer == turn.Producer })
	switch {
	case turn.State == Ongoing && i < 0:
		t.open = withProducer(t.open, turn.Producer, Producer{Open: true, OpenSince: turn.Offset})
		t.epochs[turn.Producer] = turn.Epoch
	case turn.State == Ongoing, i < 0:
	case turn.State == Empty:
		return false
	default:
		ended := t.open[i]
		t.open = withProducer(t.open, turn.Producer, Producer{})
		if turn.State == Aborted {
			stable := Log{Head: turn.Offset + 1, Open: t.open}.Stable()
			t.aborts = append(t.aborts, Abort{t.partition, AbortedTransaction{OpenTransaction: ended, Marker: turn.Offset, Stable: stable}})
		}
	}
	return true
}

// record adds the net effect of the turns to an entry. A producer that has ended one transaction and begun the next gets two
// changes, since a view would take a single one to mean that the first is still open.
func (t *turner) record(e *Entry, before []OpenTransaction, now int64) {
	e.Aborts = append(e.Aborts, t.aborts...)
	for _, o := range before {
		if !slices.Contains(t.open, o) {
			e.Producers = append(e.Producers, ProducerChange{Key: ProducerKey{t.partition, o.Producer}})
		}
	}
	for _, o := range t.open {
		if !slices.Contains(before, o) {
			opened := Producer{Epoch: t.epochs[o.Producer], WrittenAt: now, Open: true, OpenSince: o.First}
			e.Producers = append(e.Producers, ProducerChange{ProducerKey{t.partition, o.Producer}, opened})
		}
	}
}
