package ledger

import (
	"cmp"

	"github.com/silt/silt/internal/segment"
)

// maxSliceBytes is the size beyond which no batch is added to a slice. A reader must load a whole slice to find an offset in it.
const maxSliceBytes = 1 << 20

// NoOffset stands where there is no offset.
const NoOffset Offset = -1

// A Chunk is the batches that one flush made durable, sorted by partition.
type Chunk struct {
	Segment segment.ID
	Bytes   int64 // The segment's length up to the chunk's end.
	Spooled bool  // The segment is open on the spools. Otherwise the chunk is a whole segment, and is in the bucket.
	Batches []Batch
}

// A Batch is what the decision needs to know of a record batch.
type Batch struct {
	Partition    Partition
	Position     int64
	Length       int64
	Count        int32
	MaxTimestamp int64
	// LogAppendTime makes the time of the commit the batch's timestamp, in place of MaxTimestamp.
	LogAppendTime bool

	Producer    ProducerID // Negative for a batch without sequence numbers.
	Epoch       int16
	Sequence    int32
	Resume      bool        // If the producer is unknown, store the batch even though its sequence is not 0.
	Transaction *Membership // Nil unless the batch is transactional.

	// Stream is the same in all batches that are in flight from one connection to one partition.
	// Once one of them fails, Decide drops those after it, so that none overtakes it.
	Stream uint64
	// Withdrawn batches are not stored: their request has timed out, or their sender is gone.
	Withdrawn bool
}

// A Membership names the transaction that a batch's producer says it belongs to. Implicit and Serial are as in Sender.
type Membership struct {
	ID       string
	Implicit bool
	Serial   int64
}

// ProducerKey names the state that the batch's sequence is checked against. It reports false for a batch without sequence numbers.
func (b *Batch) ProducerKey() (key ProducerKey, ok bool) {
	return ProducerKey{Partition: b.Partition.ID, Producer: b.Producer}, b.Producer >= 0
}

// An Outcome is what became of a batch.
type Outcome uint8

// The outcomes. Only Stored adds to the log.
const (
	Dropped       Outcome = iota // The batch is withdrawn, follows one that failed, or is for a shard that takes no writes.
	Stored                       // The verdict's Offset is that of the batch's first record.
	Duplicate                    // The batch was stored before. The verdict has the original's Offset and MaxTimestamp.
	Early                        // Its predecessor may be on its way. Offset is that of the producer's last batch, or NoOffset.
	OldDuplicate                 // The batch was stored before, but too long ago for its offset to be remembered.
	OutOfOrder                   // The producer is past its sequence, but the batch is not known to be in the log.
	StaleEpoch                   // The producer has written with a higher epoch.
	Gone                         // The partition was deleted, or is hidden.
	NoTransaction                // The batch is not part of its producer's open transaction, or none is open.
	WrongProducer                // Its producer id does not belong to its transactional id.
)

// A Verdict is an outcome with its details.
type Verdict struct {
	Outcome      Outcome
	Offset       Offset
	MaxTimestamp int64
	Start        Offset // The partition's start offset. It is set for Stored and Duplicate.
}

// Scratch is a copy of what a decision needs from the views. A decision changes only this copy,
// so a commit that fails leaves the views as they were.
type Scratch struct {
	open      [Shards]bool
	logs      map[PartitionID]Log
	Producers map[ProducerKey]Producer
	// Transactions holds the rows of the batches' transactional ids, which the caller has locked. An id without a row is absent.
	Transactions map[string]*Transaction
}

// NewScratch returns a state in which no shard takes writes. View.CopyTo fills it.
func NewScratch() *Scratch { return NewScratchFor(0, 0) }

// NewScratchFor is NewScratch with room for so many partitions and producers. Growing to thousands of them costs more than deciding.
func NewScratchFor(partitions, producers int) *Scratch {
	return &Scratch{logs: make(map[PartitionID]Log, partitions), Producers: make(map[ProducerKey]Producer, producers)}
}

// A Decision is the entries that a commit appends and the verdict on each batch of each chunk.
type Decision struct {
	Entries  Entries
	Verdicts [][]Verdict
	// Enrolled names the transactions that a batch has added a partition to.
	Enrolled map[string]bool
}

// Decide gives each of the chunks' batches a verdict, and gives the stored ones the next offsets of their partitions. now is in milliseconds.
func Decide(s *Scratch, chunks []Chunk, now int64) Decision {
	d := Decision{Entries: Entries{}, Verdicts: make([][]Verdict, len(chunks)), Enrolled: map[string]bool{}}
	failed, runs := map[uint64]bool{}, runsByShard(chunks)
	for i := range chunks {
		chunk := &chunks[i]
		d.Verdicts[i] = make([]Verdict, len(chunk.Batches))
		for j := range chunk.Batches {
			b := &chunk.Batches[j]
			var v Verdict
			if !failed[b.Stream] {
				v = s.judge(b)
			}
			switch v.Outcome {
			case Stored:
				e := d.Entries.Of(b.Partition.Shard)
				e.reserve(runs[b.Partition.Shard], b)
				v = s.store(e, chunk, *b, now)
				if m := b.Transaction; m != nil && s.Transactions[m.ID].enrol(b.Partition, now) {
					d.Enrolled[m.ID] = true
				}
			case Duplicate:
				v.Start = s.logs[b.Partition.ID].Start
			case Early:
			default:
				failed[b.Stream] = true
			}
			d.Verdicts[i][j] = v
		}
	}
	return d
}

// runsByShard counts the runs of batches for one partition. That is usually how many slices each shard gets.
func runsByShard(chunks []Chunk) (runs [Shards]int) {
	for _, chunk := range chunks {
		for i := range chunk.Batches {
			if p := chunk.Batches[i].Partition; i == 0 || p != chunk.Batches[i-1].Partition {
				runs[p.Shard]++
			}
		}
	}
	return runs
}

var refusals = map[error]Outcome{ErrWrongProducer: WrongProducer, ErrFenced: StaleEpoch, ErrLost: StaleEpoch, ErrWrongState: NoTransaction}

func (s *Scratch) judge(b *Batch) Verdict {
	if b.Withdrawn || !s.open[b.Partition.Shard] {
		return Verdict{Outcome: Dropped}
	}
	log, exists := s.logs[b.Partition.ID]
	if !exists || log.Hidden {
		return Verdict{Outcome: Gone}
	}
	if m := b.Transaction; m != nil {
		sender := Sender{Identity: Identity{b.Producer, b.Epoch}, Implicit: m.Implicit, Serial: m.Serial}
		if err := cmp.Or(s.Transactions[m.ID], NewTransaction()).AdmitBatch(sender, b.Partition); err != nil {
			return Verdict{Outcome: refusals[err]}
		}
	}
	if key, ok := b.ProducerKey(); ok {
		return s.Producers[key].JudgeIn(log, b)
	}
	return Verdict{Outcome: Stored}
}

func (s *Scratch) store(e *Entry, chunk *Chunk, b Batch, now int64) Verdict {
	if b.LogAppendTime {
		b.MaxTimestamp = now
	}
	log := s.logs[b.Partition.ID]
	base := log.Head
	log.Head += Offset(b.Count)
	s.logs[b.Partition.ID] = log
	e.addSlice(b.Partition.ID, Slice{
		Start: base, End: log.Head,
		Segment: chunk.Segment, SegmentBytes: chunk.Bytes, Spooled: chunk.Spooled, Position: b.Position, Length: b.Length,
		MaxTimestamp: b.MaxTimestamp, CommittedAt: now,
	})
	if key, ok := b.ProducerKey(); ok {
		p := s.Producers[key].before(log, &b).after(&b, base, now)
		s.Producers[key] = p
		e.setProducer(key, p)
	}
	return Verdict{Outcome: Stored, Offset: base, MaxTimestamp: b.MaxTimestamp, Start: log.Start}
}

// Expire forgets those of a shard's producers that last wrote before the cutoff, in milliseconds.
// A producer with an open transaction is kept for as long as its partition exists.
func Expire(s *Scratch, shard Shard, keys []ProducerKey, cutoff int64) Entries {
	entries := Entries{}
	for _, key := range keys {
		_, exists := s.logs[key.Partition]
		if p := s.Producers[key]; p.Known() && p.WrittenAt < cutoff && (!p.Open || !exists) {
			entries.Of(shard).setProducer(key, Producer{})
		}
	}
	return entries
}

// Trim raises a partition's start to an offset, or to its head if the offset is NoOffset. It never lowers the start.
// If the outcome is Stored, the verdict's Start is the resulting start. Otherwise the outcome is Dropped if the shard takes
// no writes, Gone if the partition was deleted, or Early if the offset is negative or beyond the head.
func Trim(s *Scratch, entries Entries, p Partition, to Offset) Verdict {
	log, exists := s.logs[p.ID]
	if to == NoOffset {
		to = log.Head
	}
	switch {
	case !s.open[p.Shard]:
		return Verdict{Outcome: Dropped}
	case !exists || log.Hidden:
		return Verdict{Outcome: Gone}
	case to < 0 || to > log.Head:
		return Verdict{Outcome: Early}
	case to > log.Start:
		log.Start = to
		s.logs[p.ID] = log
		e := entries.Of(p.Shard)
		e.Starts = append(e.Starts, NewStart{Partition: p.ID, Start: to})
	}
	return Verdict{Outcome: Stored, Start: log.Start}
}
