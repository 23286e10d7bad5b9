package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/text"
	"github.com/silt/silt/metadata/groups"
)

// maxGroupID keeps a group's id within what Postgres can index.
const maxGroupID = 1000

var errLongGroupID = Refuse(kerr.InvalidGroupID, "a group's id can have %d bytes", maxGroupID)

func CheckGroupID(id string) error {
	if len(id) > maxGroupID {
		return errLongGroupID
	}
	return nil
}

// checkGroup says why a request cannot use a group.
func CheckGroup(p Permit, id string) error {
	return cmp.Or(p.Group(id), CheckGroupID(id))
}

// MaxOffsetMetadata is the longest text that can be committed with an offset, in UTF-16 code units as Kafka counts them.
const MaxOffsetMetadata = 4096

type OffsetTarget = Target[groups.CommittedOffset]

func (t Target[Ask]) TopicPartition() groups.TopicPartition {
	return groups.TopicPartition{Topic: t.Topic.ID, Partition: t.Index}
}

func NewOffsetTarget(ref TopicRef, partition int32, offset int64, note *string) OffsetTarget {
	return OffsetTarget{Ref: ref, Index: partition, Ask: &groups.CommittedOffset{
		Offset: ledger.Offset(offset), Metadata: *cmp.Or(note, new(string)),
	}}
}

// anyCommittable reports whether any target exists. A commit of nothing must not reach its group, which it would create.
func AnyCommittable(targets []OffsetTarget) bool {
	return slices.ContainsFunc(targets, func(t OffsetTarget) bool { return t.Err == nil })
}

// checkMetadata's error ranks after the group's, which tells a member what to do next.
func CheckOffsetMetadata(t OffsetTarget) error {
	if text.Length(t.Ask.Metadata) > MaxOffsetMetadata {
		return kerr.OffsetMetadataTooLarge
	}
	return nil
}

// admitOffsets returns the offsets that a group takes, or why it takes none.
func AdmitOffsets(g *group.Group, env group.Env, committer group.Committer, targets []OffsetTarget) (coordinator.Offsets, error) {
	allows, refused := g.AdmitCommit(env, committer)
	if refused != nil {
		return nil, refused
	}
	offsets := coordinator.Offsets{}
	for _, t := range targets {
		switch {
		case t.Err != nil, CheckOffsetMetadata(t) != nil:
		case !allows(t.Topic.ID, t.Index):
			return nil, kerr.StaleMemberEpoch
		default:
			offsets[t.TopicPartition()] = t.Ask
		}
	}
	return offsets, nil
}
