package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const commitVersionMemberEpoch = 9 // From here on OffsetCommit may come from a KIP-848 member.

// Committer is the sender of an OffsetCommit or a TxnOffsetCommit.
type Committer struct {
	MemberID      string
	InstanceID    *string
	Generation    int32 // Or the member epoch. It is negative from a client that is no member.
	Version       int16 // Of OffsetCommit.
	Transactional bool
}

// AdmitCommit validates a commit, which may create the group or count as a heartbeat. If allows refuses any of its
// partitions, the whole commit fails with STALE_MEMBER_EPOCH. It is valid until the next call on g.
func (g *Group) AdmitCommit(env Env, c Committer) (allows func(topic [16]byte, partition int32) bool, code *kerr.Error) {
	switch {
	case c.Generation < 0 && g.Empty():
		if !g.Exists() {
			g.startAs(env, classicGroup)
		}
		return anyPartition, nil
	case c.Transactional && c.Generation < 0 && c.MemberID == "" && c.InstanceID == nil:
		return anyPartition, nil // Older producers cannot name their consumer.
	case g.kind == classicGroup:
		return g.admitClassicCommit(env, c)
	case g.kind == consumerGroup:
		return g.admitConsumerCommit(c)
	case c.Transactional || c.Version >= commitVersionMemberEpoch:
		return nil, kerr.GroupIDNotFound
	}
	return nil, kerr.IllegalGeneration
}

type partitionFilter = func(topic [16]byte, index int32) bool

func anyPartition([16]byte, int32) bool { return true }

func (g *Group) admitClassicCommit(env Env, c Committer) (partitionFilter, *kerr.Error) {
	m, err := g.identify(c.MemberID, c.InstanceID)
	switch {
	case err != nil:
		return nil, err
	case c.Generation != g.epoch:
		return nil, kerr.IllegalGeneration
	case c.Transactional:
		return anyPartition, nil
	case g.classic.phase == completing:
		return nil, kerr.RebalanceInProgress
	}
	g.keepAlive(env, m)
	return anyPartition, nil
}

func (g *Group) admitConsumerCommit(c Committer) (partitionFilter, *kerr.Error) {
	m := g.members[c.MemberID]
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case !m.isClassic() && !c.Transactional && c.Version < commitVersionMemberEpoch:
		return nil, kerr.UnsupportedVersion
	case c.Generation == m.epoch:
		return anyPartition, nil
	case m.isClassic() || c.Generation > m.epoch:
		return nil, m.wrongEpoch()
	}
	// A commit can be overtaken by a heartbeat. That is harmless for a partition that the member has held throughout.
	return func(topic [16]byte, index int32) bool {
		since, held := m.assigned[partition{topic, index}]
		if !held {
			since, held = m.revoking[partition{topic, index}]
		}
		return held && since <= c.Generation
	}, nil
}

func (m *member) wrongEpoch() *kerr.Error {
	if m.isClassic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}

// Generation is the generation or epoch that Changes reports.
func (g *Group) Generation() int32 { return g.epoch }

// AdmitFetch validates an OffsetFetch. Only a consumer group checks its sender, and only one that names itself.
func (g *Group) AdmitFetch(memberID *string, memberEpoch int32) *kerr.Error {
	if g.kind != consumerGroup || memberID == nil && memberEpoch < 0 {
		return nil
	}
	switch m := g.members[orZero(memberID)]; {
	case m == nil:
		return kerr.UnknownMemberID
	case m.epoch != memberEpoch:
		return m.wrongEpoch()
	}
	return nil
}

// AdmitOffsetDelete validates an OffsetDelete. The offsets of a subscribed topic must stay.
func (g *Group) AdmitOffsetDelete(env Env) (subscribed func(topic string) bool, code *kerr.Error) {
	switch {
	case g.id == "":
		return nil, kerr.InvalidGroupID
	case !g.Exists():
		return nil, kerr.GroupIDNotFound
	case g.kind == classicGroup && !g.Empty() && g.classic.protocolType != consumerProtocolType:
		return nil, kerr.NonEmptyGroup
	}
	return g.subscribed(env), nil
}

// OffsetsExpire reports whether the offsets of a topic that were committed before cutoff may go.
func (g *Group) OffsetsExpire(env Env, topic string, cutoff time.Time) bool {
	if g.Empty() {
		return g.emptySince.Before(cutoff)
	}
	consumers := g.kind == consumerGroup || g.classic.phase == stable && g.classic.protocolType == consumerProtocolType
	return consumers && !g.subscribed(env)(topic)
}

// subscribed takes a classic member whose metadata cannot be read to want every topic.
func (g *Group) subscribed(env Env) func(topic string) bool {
	if g.kind == consumerGroup {
		g.census.interests.resolve(env.Topics)
		return g.census.interests.wanted
	}
	names := map[string]bool{}
	for _, m := range g.members {
		metadata, ok := m.readMetadata(g.classic.protocol)
		if !ok {
			return func(string) bool { return true }
		}
		for _, name := range metadata.Topics {
			names[name] = true
		}
	}
	return func(topic string) bool { return names[topic] }
}
