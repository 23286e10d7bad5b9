package mirrors

import (
	"context"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
)

const (
	// One transaction copies the offsets of groups until it has groupsAtOnce of them, or offsetsAtOnce offsets.
	groupsAtOnce  = 100
	offsetsAtOnce = 10_000
	// maxGroupID is the length of the longest id that a group can have in Silt.
	maxGroupID = 1000
)

// CopyOffsets gives groups the offsets that they have in the source, and creates the groups that do not exist. The offsets name topics
// by Silt's ids, and those of a topic that is neither following nor stopped are ignored. An offset is lowered to its partition's head.
// It does not replace one that a client has committed to Silt, unless the group has since got further in the source.
//
// CopyOffsets returns the groups that it has left alone: those with members or an open transaction on Silt, and any that Silt cannot hold.
func (s *Store) CopyOffsets(ctx context.Context, copies groups.Copies) (left []string, _ error) {
	topics, err := s.Topics(ctx)
	if err != nil {
		return nil, err
	}
	topics = slices.DeleteFunc(topics, func(t *journal.Topic) bool { return !t.Mirror.Copying() })
	logs, err := s.logsOf(ctx, topics)
	if err != nil {
		return nil, err
	}
	some, count := groups.Copies{}, 0
	for i, id := range slices.Sorted(maps.Keys(copies)) {
		if offsets := clamp(copies[id], logs); len(offsets) > 0 && len(id) > maxGroupID {
			left = append(left, id)
		} else if len(offsets) > 0 {
			some[id], count = offsets, count+len(offsets)
		}
		if len(some) == 0 || len(some) < groupsAtOnce && count < offsetsAtOnce && i < len(copies)-1 {
			continue
		}
		inUse, err := s.copyIn(ctx, some)
		if err != nil {
			return nil, err
		}
		left, some, count = append(left, inUse...), groups.Copies{}, 0
	}
	return left, nil
}

// clamp returns those of a group's offsets that are in the logs' partitions, each lowered to its head.
func clamp(offsets map[groups.TopicPartition]groups.CommittedOffset, logs map[groups.TopicPartition]ledger.Log) map[groups.TopicPartition]groups.CommittedOffset {
	clamped := make(map[groups.TopicPartition]groups.CommittedOffset, len(offsets))
	for p, o := range offsets {
		if log, mirrored := logs[p]; mirrored && o.Offset >= 0 {
			clamped[p] = groups.CommittedOffset{Offset: min(o.Offset, log.Head), Metadata: o.Metadata}
		}
	}
	return clamped
}

func (s *Store) copyIn(ctx context.Context, copies groups.Copies) (left []string, err error) {
	if err := s.groups.CreateEmpty(ctx, slices.Collect(maps.Keys(copies))); err != nil {
		return nil, err
	}
	topics := map[[16]byte]bool{}
	for _, offsets := range copies {
		for p := range offsets {
			topics[p.Topic] = true
		}
	}
	err = s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		states := journal.QueueMirrorLocks(tx, slices.Collect(maps.Keys(topics)))
		left, err = groups.CopyIn(ctx, tx, copies, func(id [16]byte) bool { return journal.Mirror{State: states[id]}.Copying() })
		return err
	})
	return left, err
}
