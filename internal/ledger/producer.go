package ledger

import "math"

// rememberedBatches is how many requests a Kafka producer may have in flight.
const rememberedBatches = 5

// A ProducerKey names what one producer has written to one partition.
type ProducerKey struct {
	Partition PartitionID
	Producer  ProducerID
}

// A Producer is what a partition remembers of one producer. Its zero value is an unknown producer.
type Producer struct {
	Epoch        int16
	NextSequence int32
	WrittenAt    int64 // Milliseconds, by Postgres's clock.

	// Open says that a transaction of the producer has records in this partition and no marker yet. OpenSince is its first offset.
	Open      bool
	OpenSince Offset
	marked    bool // The producer's last record in this partition is a marker.
	resumed   bool // The first batch that this partition knows of in this epoch was not at sequence 0.

	// recent holds the newest batches, newest first. Unused elements have a count of 0.
	recent [rememberedBatches]sentBatch
}

type sentBatch struct {
	count        int32
	base         Offset
	maxTimestamp int64
}

// Known reports whether the partition remembers anything of the producer.
func (p Producer) Known() bool { return p.WrittenAt > 0 }

// Judge decides what becomes of a batch from this producer. A verdict of Stored has no offset yet: the caller assigns one.
func (p Producer) Judge(b *Batch) Verdict {
	switch {
	case !p.Known():
		if b.Sequence == 0 || b.Resume {
			return Verdict{Outcome: Stored}
		}
		return Verdict{Outcome: Early, Offset: NoOffset}
	case b.Epoch < p.Epoch:
		return Verdict{Outcome: StaleEpoch}
	case p.Open && b.Transaction == nil:
		return Verdict{Outcome: NoTransaction}
	case b.Epoch > p.Epoch && b.Sequence == 0, b.Epoch == p.Epoch && b.Sequence == p.NextSequence:
		return Verdict{Outcome: Stored}
	case b.Epoch > p.Epoch || addSequence(b.Sequence, -p.NextSequence) < math.MaxInt32/2:
		return Verdict{Outcome: Early, Offset: p.recent[0].base}
	}

	sequence := p.NextSequence
	for _, sent := range p.recent {
		sequence = addSequence(sequence, -sent.count)
		if sequence == b.Sequence && sent.count == b.Count {
			return Verdict{Outcome: Duplicate, Offset: sent.base, MaxTimestamp: sent.maxTimestamp}
		}
	}
	// Unless the producer resumed, every sequence number from 0 up to the remembered batches is in the log.
	if !p.resumed && b.Sequence >= 0 && sequence <= p.NextSequence && b.Count <= sequence-b.Sequence {
		return Verdict{Outcome: OldDuplicate}
	}
	return Verdict{Outcome: OutOfOrder}
}

// after returns the producer as it is once b has been stored at base.
func (p Producer) after(b *Batch, base Offset, now int64) Producer {
	next := Producer{Epoch: b.Epoch, NextSequence: addSequence(b.Sequence, b.Count), WrittenAt: now}
	next.recent[0] = sentBatch{count: b.Count, base: base, maxTimestamp: b.MaxTimestamp}
	if b.Epoch == p.Epoch {
		copy(next.recent[1:], p.recent[:])
	}
	next.resumed = !p.Known() && b.Sequence != 0 || p.resumed && b.Epoch == p.Epoch
	next.Open, next.OpenSince = p.Open, p.OpenSince
	if !p.Open && b.Transaction != nil {
		next.Open, next.OpenSince = true, base
	}
	return next
}

// afterMarker returns the producer as it is once its transaction has ended. A new epoch begins at sequence 0.
func (p Producer) afterMarker(epoch int16, now int64) Producer {
	if epoch > p.Epoch {
		p = Producer{Epoch: epoch}
	}
	p.Open, p.OpenSince, p.marked, p.WrittenAt = false, 0, true, now
	return p
}

// LastRecord returns the producer's last sequence number in its epoch, or -1, and the timestamp of its last record or marker.
func (p Producer) LastRecord() (sequence int32, timestamp int64) {
	sequence, timestamp = addSequence(p.NextSequence, -1), p.recent[0].maxTimestamp
	if p.recent[0].count == 0 {
		sequence = -1
	}
	if p.marked {
		timestamp = p.WrittenAt
	}
	return sequence, timestamp
}

// addSequence adds as Kafka's sequence numbers do: 0 follows 2,147,483,647.
func addSequence(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }
