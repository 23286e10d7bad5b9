package ledger

// A lost batch is one that is durable, and whose commit Postgres has lost if there was one. Nobody knows whether it was acknowledged.
// So it is stored unless there is proof that the log has it already, or that it was refused.

// A Fate is what a salvage does with a lost batch.
type Fate uint8

// The fates.
const (
	// LeaveOut is for a batch that is in the log already, was refused, or whose partition is gone.
	LeaveOut Fate = iota
	// InDoubt is for a batch of a transaction whose end is unknown. It is left out too, and is reported.
	InDoubt
	// InTurn is for a batch that follows its producer's last, or has no sequence numbers.
	InTurn
	// Ahead is for a batch that may have predecessors among the other lost batches. If they are not found, it is stored all the same.
	Ahead
	// PastHole is like Ahead, for a batch that cannot have been acknowledged unless a batch before it was too, and that one is missing.
	PastHole
	// Behind is for a batch whose producer has gone on without it since the loss. It is stored out of order, rather than dropped.
	Behind
)

// JudgeLost decides the fate of a lost batch. lostAt is the time of the jump that followed the loss, in milliseconds.
func (s *Scratch) JudgeLost(b *Batch, lostAt int64) Fate {
	log, exists := s.logs[b.Partition.ID]
	key, sequenced := b.ProducerKey()
	switch {
	case !exists:
		return LeaveOut
	case !sequenced:
		return InTurn
	}
	p := s.Producers[key]
	v := p.JudgeIn(log, b)
	switch {
	case v.Outcome == Duplicate, v.Outcome == OldDuplicate, v.Outcome == NoTransaction:
		return LeaveOut
	case b.Transaction != nil:
		return InDoubt
	case v.Outcome == Stored && b.Epoch <= p.Epoch:
		return InTurn
	case v.Outcome == Stored, v.Outcome == Early && v.Offset == NoOffset:
		return Ahead // Batches of an older epoch may follow, or the partition may have forgotten the producer.
	case v.Outcome == Early:
		return PastHole
	case p.WrittenAt < lostAt:
		return LeaveOut // The producer was past this batch before the loss, so any commit that was lost has refused it.
	}
	return Behind
}

// storeLost stores a lost batch whose fate is neither LeaveOut nor InDoubt.
func (s *Scratch) storeLost(e *Entry, chunk *Chunk, b Batch, fate Fate, now int64) Verdict {
	switch key, _ := b.ProducerKey(); fate {
	case Ahead, PastHole:
		// The producer starts afresh, so that the missing sequence numbers are never taken for ones that the log has.
		s.Producers[key] = Producer{}
	case Behind:
		b.Producer = Nobody.Producer // The producer's state stays as it is.
	}
	return s.store(e, chunk, b, now)
}

// AssumeStored changes the scratch state as Salvage would if it stored the batch. It is for putting lost batches in order.
func (s *Scratch) AssumeStored(b *Batch, lostAt int64) {
	key, _ := b.ProducerKey()
	fate, now := s.JudgeLost(b, lostAt), lostAt
	if p := s.Producers[key]; fate == InTurn && p.Known() {
		now = p.WrittenAt // It leaves no hole, so it must not make an earlier batch of its producer count as Behind.
	}
	s.storeLost(&Entry{}, &Chunk{}, *b, fate, now)
}

// Salvage stores a chunk's lost batches in the order in which it has them, and gives each the verdict Stored or Dropped.
// It reports false if one of their shards takes no writes.
func Salvage(s *Scratch, chunk Chunk, lostAt, now int64) (Decision, bool) {
	d := Decision{Entries: Entries{}, Verdicts: [][]Verdict{make([]Verdict, len(chunk.Batches))}}
	for i, b := range chunk.Batches {
		if !s.open[b.Partition.Shard] {
			return Decision{}, false
		}
		if fate := s.JudgeLost(&b, lostAt); fate != LeaveOut && fate != InDoubt {
			d.Verdicts[0][i] = s.storeLost(d.Entries.Of(b.Partition.Shard), &chunk, b, fate, now)
		}
	}
	return d, true
}

// Has reports whether the scratch state has a partition's log.
func (s *Scratch) Has(id PartitionID) bool {
	_, exists := s.logs[id]
	return exists
}

// AssumeCreated adds an empty log to the scratch state.
func (s *Scratch) AssumeCreated(id PartitionID) { s.logs[id] = Log{} }

// Absorb adds those of another state's partitions and producers that this one lacks. It leaves out their slices.
func (s *Scratch) Absorb(other *Scratch) {
	for id, log := range other.logs {
		if !s.Has(id) {
			log.Recent, log.Aborted = nil, nil
			s.logs[id] = log
		}
	}
	for key, p := range other.Producers {
		if _, held := s.Producers[key]; !held {
			s.Producers[key] = p
		}
	}
}
