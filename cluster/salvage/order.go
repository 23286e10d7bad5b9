package salvage

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/jumps"
)

const (
	// Once the batches that wait for their predecessors have maxHeldBytes, they are all stored without them.
	// Each counts as batchOverhead more than its size.
	maxHeldBytes  = 64 << 20
	batchOverhead = 256
	// One commit takes up to maxStepBytes of batches, counted in the same way.
	maxStepBytes = 8 << 20
	// maxInFlight is the most batches that a producer sends to a partition before the first of them is acknowledged.
	maxInFlight = 5
)

// A lostBatch is a batch of a lost chunk.
type lostBatch struct {
	ledger.Batch
	id   jumps.BatchID
	data batch.Batch

	fate     ledger.Fate // Set once it is no longer held back.
	recorded bool        // The database has it as waiting.
	taken    bool        // It is part of a step.
}

// newLostBatch describes a batch. The shard of its partition is left to the caller.
func newLostBatch(id jumps.BatchID, part segment.Part) *lostBatch {
	data := part.Batch
	b := &lostBatch{id: id, data: data, Batch: ledger.Batch{
		Partition: ledger.Partition{ID: ledger.PartitionID(part.Partition)}, Length: int64(len(data)), Count: data.Count(),
		MaxTimestamp: data.MaxTimestamp(), LogAppendTime: data.LogAppendTime(),
		Producer: ledger.ProducerID(data.ProducerID()), Epoch: data.ProducerEpoch(), Sequence: data.BaseSequence(),
	}}
	if data.Transactional() {
		b.Transaction = &ledger.Membership{}
	}
	return b
}

func (b *lostBatch) weight() int64 { return b.Length + batchOverhead }

func bySequence(a, b *lostBatch) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Sequence, b.Sequence))
}

// A sorter puts lost batches in each producer's order, leaves out duplicates, and divides the result into steps. It does no I/O.
// Its state must have the partition and the producer of each batch that it is given.
type sorter struct {
	state  *ledger.Scratch
	lostAt int64
	// complete says that every acknowledged batch is among those that the sorter will be given.
	complete bool

	held      map[ledger.ProducerKey][]*lostBatch // Each list is sorted by sequence.
	heldBytes int64
	ready     []*lostBatch
	weight    int64 // Of the ready batches.

	// These have come since the last step.
	chunks map[segment.WriterID]runs
	fresh  []*lostBatch
}

func newSorter(lostAt int64, complete bool) *sorter {
	return &sorter{
		state: ledger.NewScratch(), lostAt: lostAt, complete: complete,
		held: map[ledger.ProducerKey][]*lostBatch{}, chunks: map[segment.WriterID]runs{},
	}
}

// add takes a chunk's batches. Each writer's chunks must come by rising number.
func (s *sorter) add(id segment.ID, batches []*lostBatch) {
	s.chunks[id.Writer] = s.chunks[id.Writer].with(jumps.Run{Writer: id.Writer, First: id.Number, Last: id.Number})
	s.fresh = append(s.fresh, batches...)
	for _, b := range batches {
		key, _ := b.ProducerKey()
		if fate := s.state.JudgeLost(&b.Batch, s.lostAt); !waits(fate) {
			s.decide(b, fate)
			s.release(key)
			continue
		}
		b.data = bytes.Clone(b.data) // Otherwise it would keep its whole segment in memory.
		i, _ := slices.BinarySearchFunc(s.held[key], b, bySequence)
		s.held[key], s.heldBytes = slices.Insert(s.held[key], i, b), s.heldBytes+b.weight()
	}
	if s.heldBytes > maxHeldBytes {
		s.complete = false // The missing batches may yet come.
		s.drain()
	}
}

func waits(fate ledger.Fate) bool { return fate == ledger.Ahead || fate == ledger.PastHole }

func stores(fate ledger.Fate) bool { return fate != ledger.LeaveOut && fate != ledger.InDoubt }

func (s *sorter) decide(b *lostBatch, fate ledger.Fate) {
	if stores(fate) {
		s.state.AssumeStored(&b.Batch, s.lostAt)
	}
	b.fate, s.ready, s.weight = fate, append(s.ready, b), s.weight+b.weight()
}

// release decides those of a producer's held batches that need not wait any longer.
func (s *sorter) release(key ledger.ProducerKey) {
	for len(s.held[key]) > 0 {
		b := s.held[key][0]
		fate := s.state.JudgeLost(&b.Batch, s.lostAt)
		if waits(fate) {
			return
		}
		s.held[key], s.heldBytes = s.held[key][1:], s.heldBytes-b.weight()
		s.decide(b, fate)
	}
	delete(s.held, key)
}

// drain decides all held batches, without waiting for more.
//
// If nothing acknowledged is missing, the few batches past a hole were in flight, and their producer will send them again after the
// missing one. They are left out, since storing them would make that one out of order.
func (s *sorter) drain() {
	for _, key := range slices.SortedFunc(maps.Keys(s.held), func(a, b ledger.ProducerKey) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Producer, b.Producer))
	}) {
		for i, b := range s.held[key] {
			fate := s.state.JudgeLost(&b.Batch, s.lostAt)
			if fate == ledger.PastHole && s.complete && mayBeInFlight(s.held[key][i:]) {
				fate = ledger.LeaveOut
			}
			s.decide(b, fate)
		}
	}
	clear(s.held)
	s.heldBytes = 0
}

// mayBeInFlight reports whether the batches of the first one's epoch are few enough to have been in flight behind a missing batch.
func mayBeInFlight(sorted []*lostBatch) bool {
	distinct := 1
	for i := 1; i < len(sorted) && sorted[i].Epoch == sorted[0].Epoch && distinct < maxInFlight; i++ {
		if sorted[i].Sequence != sorted[i-1].Sequence {
			distinct++
		}
	}
	return distinct < maxInFlight
}

func (s *sorter) full() bool { return s.weight >= maxStepBytes }

func (s *sorter) empty() bool { return len(s.ready) == 0 && len(s.chunks) == 0 }

// step takes the next batches to store, with the progress that must be stored together with them.
// Every batch of a chunk that the step marks as done is either decided in it, or recorded as waiting.
func (s *sorter) step() (step jumps.Step, toStore []*lostBatch) {
	step.LeftOut = map[ledger.Identity]int64{}
	n := 0
	for weight := int64(0); n < len(s.ready) && weight < maxStepBytes; n++ {
		b := s.ready[n]
		b.taken, weight, s.weight = true, weight+b.weight(), s.weight-b.weight()
		if b.recorded {
			step.Released = append(step.Released, b.id)
		}
		if stores(b.fate) {
			toStore = append(toStore, b)
		} else if b.fate == ledger.InDoubt {
			step.LeftOut[ledger.Identity{Producer: b.Producer, Epoch: b.Epoch}] += int64(b.Count)
		}
	}
	for _, b := range s.fresh {
		if !b.taken && !b.recorded {
			b.recorded, step.Waiting = true, append(step.Waiting, b.id)
		}
	}
	for _, done := range s.chunks {
		step.Done = append(step.Done, done...)
	}
	s.ready, s.fresh = slices.Delete(s.ready, 0, n), nil
	clear(s.chunks)
	return step, toStore
}
