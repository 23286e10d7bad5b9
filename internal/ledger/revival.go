package ledger

// A deleted topic is kept for a while, with its partitions hidden. A hidden partition looks deleted to readers and takes no batch,
// but it does take markers. So a transaction that was open at the deletion has ended properly when the partition is revived.

// A Revival ends the hiding of a partition, whose head was Head at that moment.
type Revival struct {
	Partition PartitionID
	Head      Offset
}

// Revive adds the revival of hidden partitions to the entries. It reports false if one of them is missing from the scratch state,
// as it is when its shard is stopped.
func Revive(s *Scratch, entries Entries, partitions []Partition) bool {
	for _, p := range partitions {
		log, exists := s.logs[p.ID]
		if !exists {
			return false
		}
		e := entries.Of(p.Shard)
		e.Revived = append(e.Revived, Revival{Partition: p.ID, Head: log.Head})
	}
	return true
}

// JudgeIn is Judge for a batch that is sent to a partition with the given log.
//
// A client that saw its topic deleted may number its batches from 0 again, or may have gone on counting in a new topic of that name.
// So once a partition is revived, a sequence number alone does not show that a batch is a duplicate: its timestamp must match too.
// A batch that neither follows nor repeats the producer's last ones is judged as if the partition had forgotten the producer.
func (p Producer) JudgeIn(l Log, b *Batch) Verdict {
	v := p.Judge(b)
	if !p.silentSinceRevival(l) {
		return v
	}
	repeats := v.Outcome == Duplicate && v.MaxTimestamp == b.MaxTimestamp
	if repeats || v.Outcome == Stored || v.Outcome == StaleEpoch || v.Outcome == NoTransaction {
		return v
	}
	return Producer{}.Judge(b)
}

// silentSinceRevival reports whether the producer's last batch is from before the partition was revived.
func (p Producer) silentSinceRevival(l Log) bool {
	return p.recent[0].count > 0 && p.recent[0].base < l.RevivedAt
}

// before returns the state on top of which an accepted batch is stored. If the batch begins a new count after a revival, the old
// count is forgotten. An open transaction stays open.
func (p Producer) before(l Log, b *Batch) Producer {
	if p.silentSinceRevival(l) && b.Sequence != p.NextSequence {
		return Producer{Open: p.Open, OpenSince: p.OpenSince}
	}
	return p
}
