package ledger

// An Entry is what one Postgres transaction decided for one shard. It holds results, never requests,
// so replaying it repeats no checks and needs no other state.
type Entry struct {
	Created   []PartitionID
	Appends   []Append
	Producers []ProducerChange
	Aborts    []Abort
	Starts    []NewStart
	Deleted   []PartitionID
	Hidden    []PartitionID
	Revived   []Revival
}

// A NewStart drops a partition's records before an offset.
type NewStart struct {
	Partition PartitionID
	Start     Offset
}

// An Append adds a slice at a partition's head.
type Append struct {
	Partition PartitionID
	Slice     Slice
}

// A ProducerChange replaces a producer's whole state. An unknown Producer means that it expired.
type ProducerChange struct {
	Key      ProducerKey
	Producer Producer
}

// Entries is what one Postgres transaction appends to the journals.
type Entries map[Shard]*Entry

// Of returns the shard's entry, and first adds an empty one if there is none.
func (es Entries) Of(shard Shard) *Entry {
	if es[shard] == nil {
		es[shard] = &Entry{}
	}
	return es[shard]
}

// reserve makes room for n slices, and their producers if b has one. It does nothing unless b is the entry's first batch.
func (e *Entry) reserve(n int, b *Batch) {
	if e.Appends != nil {
		return
	}
	e.Appends = make([]Append, 0, n)
	if _, ok := b.ProducerKey(); ok {
		e.Producers = make([]ProducerChange, 0, n)
	}
}

// addSlice appends a slice to the entry, or extends the last slice if the new one's bytes directly follow it. If a refused
// batch lies between the two, they stay separate. That batch's bytes are then in no slice, and so are never served.
func (e *Entry) addSlice(partition PartitionID, s Slice) {
	if n := len(e.Appends); n > 0 && e.Appends[n-1].Partition == partition {
		if last := &e.Appends[n-1].Slice; last.Adjoins(s) && last.Length+s.Length <= maxSliceBytes {
			last.Extend(s)
			return
		}
	}
	e.Appends = append(e.Appends, Append{Partition: partition, Slice: s})
}

func (e *Entry) setProducer(key ProducerKey, p Producer) {
	if n := len(e.Producers); n > 0 && e.Producers[n-1].Key == key {
		e.Producers[n-1].Producer = p
		return
	}
	e.Producers = append(e.Producers, ProducerChange{Key: key, Producer: p})
}

// weight is what the entry counts against MaxBacklog.
func (e *Entry) weight() int { return 1 + max(len(e.Appends), len(e.Producers), len(e.Starts)) }
