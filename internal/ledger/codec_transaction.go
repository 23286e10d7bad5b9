package ledger

// Pack encodes the transaction for its row in Postgres.
func (t *Transaction) Pack() []byte {
	p := newPacker(48 + 3*len(t.Partitions))
	p.identity(t.Identity)
	p.identity(t.Last)
	p.int(int64(t.Retired))
	p.int(int64(t.State))
	p.flag(t.TimedOut)
	p.int(t.Serial)
	p.int(int64(t.TimeoutMs))
	p.int(t.StartedAt)
	p.int(int64(len(t.Partitions)))
	var last PartitionID
	for _, partition := range t.Partitions {
		p.int(int64(partition.ID - last))
		p.int(int64(partition.Shard))
		last = partition.ID
	}
	p.int(int64(len(t.Groups)))
	for _, g := range t.Groups {
		p.int(int64(len(g)))
		p = append(p, g...)
	}
	return p
}

// UnpackTransaction is the inverse of Transaction.Pack.
func UnpackTransaction(data []byte) (*Transaction, error) {
	u := newUnpacker(data)
	t := &Transaction{
		Identity: u.identity(), Last: u.identity(), Retired: ProducerID(u.int()),
		State: State(u.below(int64(Aborted) + 1)), TimedOut: u.below(2) == 1,
		Serial: u.int(), TimeoutMs: int32(u.int()), StartedAt: u.int(),
	}
	var last PartitionID
	t.Partitions = list(u, func() Partition {
		last += PartitionID(u.int())
		return Partition{ID: last, Shard: Shard(u.below(Shards))}
	})
	t.Groups = list(u, func() string {
		n := u.below(int64(len(u.data)))
		if n > int64(len(u.data)) {
			u.fail()
			return ""
		}
		text := string(u.data[:n])
		u.data = u.data[n:]
		return text
	})
	return t, u.finish("transaction")
}

func (p *packer) flag(set bool) {
	if set {
		p.int(1)
	} else {
		p.int(0)
	}
}

func (p *packer) identity(id Identity) {
	p.int(int64(id.Producer))
	p.int(int64(id.Epoch))
}

func (u *unpacker) identity() Identity {
	return Identity{Producer: ProducerID(u.int()), Epoch: int16(u.int())}
}
