package compactor

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
)

var keepEverything = topicconfig.Settings{RetentionMs: -1, RetentionBytes: -1}

// A home is the topic that a partition belongs to, and its index there.
type home struct {
	topic *journal.Topic
	index int32
}

// homes finds each partition's topic. It is refreshed only at the start of a survey, while no other task is using it.
// A partition that is missing from it is either newer than that or purged.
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
		if t.Mirrored() {
			// Its start follows the source's. Kafka keeps some records well past their retention, and the copy must have those too.
			following := *t
			following.Settings.RetentionMs, following.Settings.RetentionBytes = -1, -1
			t = &following
		}
		h.add(t)
	}
	// A deleted topic loses no record while it is kept, to retention or to key compaction. Its slices are still merged and
	// rewritten, or they would keep other topics' expired bytes in the bucket.
	for _, t := range topics.Kept() {
		frozen := *t
		frozen.Settings = keepEverything
		h.add(&frozen)
	}
}

func (h *homes) add(t *journal.Topic) {
	for i, p := range t.Partitions {
		h.of[p.ID] = home{topic: t, index: int32(i)}
	}
}

// kept reports whether a partition's topic is deleted and kept.
func (h *homes) kept(id ledger.PartitionID) bool {
	home, known := h.of[id]
	return known && home.topic.Kept()
}
