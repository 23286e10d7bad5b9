package compactor

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

// A home is the topic that a partition belongs to, and its index there.
type home struct {
	topic *journal.Topic
	index int32
}

// homes changes only between rounds. A partition that is not in it is new or deleted.
type homes struct {
	version int64
	of      map[ledger.PartitionID]home
}

func (h *homes) refresh(store *metadata.Store) {
	version := store.Topics.Version()
	if version == h.version {
		return
	}
	h.version, h.of = version, make(map[ledger.PartitionID]home, len(h.of))
	for _, t := range store.Topics.All() {
		for i, p := range t.Partitions {
			h.of[p.ID] = home{topic: t, index: int32(i)}
		}
	}
}
