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

// CheckGroupID returns an error for an id that is too long to store.
func CheckGroupID(id string) error {
	if len(id) > maxGroupID {
		return errLongGroupID
	}
	return nil
}

// CheckGroup returns an error if the caller may not use a group, or its id is too long.
func CheckGroup(p Permit, id string) error {
	return cmp.Or(p.Group(id), CheckGroupID(id))
}

// MaxOffsetMetadata is the longest text that can be committed with an offset, in UTF-16 code units as Kafka counts them.
const MaxOffsetMetadata = 4096

// An OffsetTarget is a partition with the offset that is committed for it.
type OffsetTarget = Target[groups.CommittedOffset]

// TopicPartition returns the key under which groups keep their offsets for a resolved target.
func (t Target[Ask]) TopicPartition() groups.TopicPartition {
	return groups.TopicPartition{Topic: t.Topic.ID, Partition: t.Index}
}

// NewOffsetTarget returns the target for committing an offset. The note is the commit's metadata, and may be nil.
func NewOffsetTarget(ref TopicRef, partition int32, offset int64, note *string) OffsetTarget {
	return OffsetTarget{Ref: ref, Index: partition, Ask: &groups.CommittedOffset{
		Offset: ledger.Offset(offset), Metadata: *cmp.Or(note, new(string)),
	}}
}

// AnyCommittable reports whether any target has no error. If none does, the commit must not reach its group, because it would
// create the group.
func AnyCommittable(targets []OffsetTarget) bool {
	return slices.ContainsFunc(targets, func(t OffsetTarget) bool { return t.Err == nil })
}

// CheckOffsetMetadata returns an error if a commit's metadata is too long. Report the group's error before this one, since that
// tells a member what to do next.
func CheckOffsetMetadata(t OffsetTarget) error {
	if text.Length(t.Ask.Metadata) > MaxOffsetMetadata {
		return kerr.OffsetMetadataTooLarge
	}
	return nil
}

// AdmitOffsets asks a group whether it accepts a commit. It returns the offsets to store, or why the group takes none.
func AdmitOffsets(g *group.Group, env group.Env, committer group.Committer, targets []OffsetTarget) (coordinator.Offsets, error) {
	allows, refused := g.AdmitCommit(env, committer)
	if refused != nil {
		return nil, refused
	}
	offsets := make(coordinator.Offsets, len(targets))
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
