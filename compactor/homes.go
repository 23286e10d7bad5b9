package compactor

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// A home is the topic that a partition belongs to, and its index there.
type home struct {
	topic *journal.Topic
	index int32
}

// homes finds each partition's topic. It is refreshed only at the start of a survey, while no other task is using it.
// A partition that is missing from it is either newer than that or deleted.
type homes struct {
	version int64
	of      map[ledger.PartitionID]home
}

func (h *homes) refresh(topics *journal.Topics) {
	version := topics.Version()
	if version == h.version {
		return
	}
	h.version, h.of = version, make(map[ledger.PartitionID]home, len(h.of))
	for _, t := range topics.All() {
		for i, p := range t.Partitions {
			h.of[p.ID] = home{topic: t, index: int32(i)}
		}
	}
}
