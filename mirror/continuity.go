package mirror

import (
	"fmt"
	"strings"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/mirror/internal/source"
)

// This file decides whether the source still continues what was copied. It does no I/O. Each reason that it gives stops a topic.

// recreated returns a reason if the source's topic is no longer the one that t is a copy of.
func recreated(t *journal.Topic, theirs source.Topic) string {
	var unknown [16]byte
	if was, is := t.Mirror.TopicID, theirs.ID; was != is && was != unknown && is != unknown {
		return "the source's topic was deleted and created again"
	}
	return ""
}

// A seam is what is known of the last batch that was copied to a partition.
type seam struct {
	end      int64
	epoch    int32 // -1 if it is not known.
	crc      uint32
	crcKnown bool
}

// seamAfter describes a batch as it came from the source. A marker or an empty batch may be served in another form the next time.
func seamAfter(b batch.Batch, upgraded bool) seam {
	return seam{end: b.EndOffset(), epoch: b.LeaderEpoch(), crc: b.CRC(), crcKnown: !upgraded && !b.Control() && b.Count() > 0}
}

// tornBy reports whether a batch that was fetched again shows that the source has other records before the seam than it had.
// Key compaction may rewrite or remove the batch, but keeps its offsets and its epoch. So may an upgrade from an older format,
// and rewritable says that either applies. A batch with gaps was compacted under an earlier config.
func (s seam) tornBy(b batch.Batch, rewritable bool) bool {
	switch {
	case b.BaseOffset() >= s.end || b.EndOffset() < s.end:
		return false
	case b.EndOffset() > s.end, s.epoch >= 0 && b.LeaderEpoch() >= 0 && b.LeaderEpoch() != s.epoch:
		return true
	}
	return s.crcKnown && !rewritable && b.Count() == b.LastOffsetDelta()+1 && b.CRC() != s.crc
}

func rewritten(partition int32, next int64) string {
	return fmt.Sprintf("partition %d was truncated on the source, which has other records before offset %d than those that were copied", partition, next)
}

// A reach is the offsets that the source has in a partition, and the mirror's place there.
type reach struct {
	partition        int32
	start, end, next int64
	begun            bool // The mirror has copied from the partition, or has been level with it.
}

// broken returns a reason if the mirror cannot go on from its place.
func (r reach) broken(t *journal.Topic) string {
	switch {
	case r.end < r.next:
		return fmt.Sprintf("partition %d was truncated on the source, where it ends at offset %d, and was copied up to %d", r.partition, r.end, r.next)
	case r.start > r.next && r.begun && !purgedByStreams(t):
		return fmt.Sprintf("the source's retention overtook the mirror, and deleted offsets %d to %d of partition %d before they were copied",
			r.next, r.start-1, r.partition)
	}
	return ""
}

// purgedByStreams reports whether a topic is one in which Kafka Streams deletes each record soon after processing it. Nobody needs
// what the mirror misses there.
func purgedByStreams(t *journal.Topic) bool {
	return strings.HasSuffix(t.Name, "-repartition") && t.Settings.RetentionMs < 0 && t.Settings.RetentionBytes < 0
}
